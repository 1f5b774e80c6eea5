"""Lists the files of a release, for `grader upgrade`: `python3 scripts/list_release.py COMMIT`.

Run it for the last release when the workspace's version is raised. It writes `grader/releases/VERSION.toml`.
"""

import argparse
import hashlib
import io
import json
import re
import subprocess
import tarfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# These three follow grader/src/upgrade/earlier.rs.
RULES = ["devices", "distributed", "budget", "judge", "solution_grows", "tolerance", "may_keep", "costs"]
LISTS = ["book/src/SUMMARY.md", "book/src/exercises/all-stories.md"]
DIGITS = 12


def digest(name: str, contents: bytes) -> str:
    if name in LISTS:
        contents = re.sub(rb"(<!-- course: .*?-->\n).*?(<!-- /course -->)", rb"\1\n\2", contents, flags=re.DOTALL)
    return hashlib.sha1(len(contents).to_bytes(8, "little") + contents).hexdigest()[:DIGITS]


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {as_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    archive = subprocess.check_output(["git", "archive", parser.parse_args().commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        files = {member.name: file.read() for member in tar if (file := tar.extractfile(member))}

    lines = ["# scripts/list_release.py wrote this.", "format = 1", "", "[rules]"]
    for name, contents in sorted(files.items()):
        if exercise := re.fullmatch(r"exercises/\d+_(\w+)/exercise\.toml", name):
            manifest = tomllib.loads(contents.decode())
            if rules := {key: manifest[key] for key in RULES if key in manifest}:
                lines.append(f"{exercise[1]} = {as_toml(rules)}")
    lines += ["", "[files]"]
    lines += [f'{json.dumps(name)} = "{digest(name, contents)}"' for name, contents in sorted(files.items())]

    version = tomllib.loads(files["Cargo.toml"].decode())["workspace"]["package"]["version"]
    (ROOT / "grader/releases" / f"{version.rpartition('.')[0]}.toml").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
