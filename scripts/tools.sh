# Sourced by the other scripts: finds the workbook, and installs tools on first use.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
tools=${LEAKLINGS_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/leaklings-tools}

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# expect TEXT COMMAND...: whatever its exit status, the command must print TEXT. All that it printed is in $work/output.
expect() { "${@:2}" >"$work/output" 2>&1 || true; grep -F -m 1 -- "$1" "$work/output" || { cat "$work/output"; exit 1; }; }

# pip_tool PACKAGE==VERSION: makes sure that it is in $tools/venv.
pip_tool() {
  [[ -e $tools/venv/bin/pip ]] || python3 -m venv "$tools/venv"
  [[ -e $tools/$1.installed ]] || { "$tools/venv/bin/pip" install -q "$1" && touch "$tools/$1.installed"; }
}

# Puts mdBook on the PATH: conda-forge's build where there is micromamba, and otherwise cargo's.
need_mdbook() {
  local version=0.5.2 folder
  folder=$tools/mdbook-$version
  if [[ -x $folder/bin/mdbook ]]; then
    :
  elif command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$folder" -c conda-forge "mdbook=$version" >/dev/null
  else
    cargo install -q --locked --debug mdbook --version "$version" --root "$folder"
  fi
  PATH=$folder/bin:$PATH
}

# Puts actionlint on the PATH: conda-forge's build where there is micromamba, and otherwise its makers'.
need_actionlint() {
  local version=1.7.12 folder
  folder=$tools/actionlint-$version
  if [[ -x $folder/bin/actionlint ]]; then
    :
  elif command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$folder" -c conda-forge "actionlint=$version" >/dev/null
  else
    mkdir -p "$folder/bin"
    curl -fsSL "https://github.com/rhysd/actionlint/releases/download/v$version/actionlint_${version}_linux_$(dpkg --print-architecture).tar.gz" |
      tar -xz -C "$folder/bin" actionlint
  fi
  PATH=$folder/bin:$PATH
}

# Sets $pytorch to the Python of `grader setup pytorch`. That takes about 5 GB.
need_pytorch() {
  local home=${XDG_CACHE_HOME:-$HOME/.cache}/leaklings/pytorch
  cargo run -q --manifest-path "$root/Cargo.toml" -p grader -- setup pytorch >/dev/null
  pytorch=$home/bin/python
}

# Adds to it the libraries that the tests and the benchmarks try.
need_pytorch_libraries() {
  need_pytorch
  local wanted=$root/pytorch/test_scripts/libraries/requirements.txt
  local installed=${pytorch%/bin/python}/requirements.txt
  cmp -s "$wanted" "$installed" || { "$pytorch" -m pip install -q -r "$wanted" >&2 && cp "$wanted" "$installed"; }
}

# need_pytorch_release VERSION: sets $pytorch_release to a Python that has it. Each takes 5 to 7 GB.
need_pytorch_release() {
  local folder=$tools/pytorch-$1
  if [[ ! -e $folder/installed ]]; then
    python3 -m venv "$folder"
    "$folder/bin/pip" install -q "torch==$1" numpy safetensors
    touch "$folder/installed"
  fi
  pytorch_release=$folder/bin/python
}
