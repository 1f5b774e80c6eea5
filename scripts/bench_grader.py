"""Times the grader, in a fresh copy of the last commit. It needs Linux.

first    a fresh clone to its first verdict, beside installing rustlings 6.5.0
save     a save to its verdict, beside rustlings
watch    a save to its verdict in watch mode, on the PyTorch track, beside importing PyTorch; it needs tmux
ranks    a save to its first curve in watch mode, for each distributed exercise on each track; it needs tmux
runs     the time and the host memory of each starter and solution
class    marking 10 and 100 submissions with a distinct source for every exercise
sandbox  marking four submissions on each track, in turn with `--no-sandbox`
exam     writing an exam for 120, and marking 12 and 120 of its papers
scope    the Gradescope zip on each track, with the processor time that the guide asks for
scale    ten times the steps, the live tensors, the graph nodes and the exercises
record   the cost of recording, as a share of the `mlp` step
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GRADER = "target/debug/grader"
ROUNDS = 5
# A dry device does no arithmetic. What is left of a step there is recording, and all other bookkeeping.
RECORDING = """
mod workloads;

fn main() -> std::process::ExitCode {
    kindling::set_num_threads(1);
    lab::run(|lab| {
        for (device, steps) in [(lab.device().clone(), 100), (kindling::Device::dry(), 5000)] {
            let workload = workloads::Workload::new("mlp", &device)?;
            let start = std::time::Instant::now();
            lab.steps(0..steps).try_for_each(|_| workload.step().map(drop))?;
            println!("a recorded mlp step on {}: {:.3?}", device.kind(), start.elapsed() / steps);
        }
        Ok(())
    })
}
"""


def seconds(folder: Path, *command: str | Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    # Status 1 is a verdict that is not `fixed`.
    assert done.returncode < 2, done.stderr
    return time.perf_counter() - start


def edited(source: str, number: int) -> str:
    """A change to the code, not to a comment, so that the compiler has work to do."""
    start = source.index("{", source.index("fn train" if "fn train" in source else "fn main")) + 1
    return f"{source[:start]} let _edit = {number};{source[start:]}"


def after_edits(folder: Path, main: Path, *command: str | Path) -> float:
    source, times = main.read_text(), []
    for number in range(ROUNDS + 1):
        main.write_text(edited(source, number))
        times.append(seconds(folder, *command))
    main.write_text(source)
    return statistics.median(times[1:])


def install_rustlings(work: Path) -> float:
    install = ["cargo", "install", "rustlings", "--version", "6.5.0", "--locked", "--force", "--root", str(work)]
    try:
        return seconds(work, *install, "--offline")
    except AssertionError:
        seconds(work, *install)  # This downloads the crates, so it is not the run to time.
        return seconds(work, *install, "--offline")


def first_verdict(work: Path, clone: Path) -> None:
    def from_nothing(*environment: str) -> float:
        shutil.rmtree(clone / "target", ignore_errors=True)
        return seconds(clone, "env", *environment, "cargo", "run", "-p", "grader", "--", "check", "1")

    # With a driver to find, the grader builds the CUDA back end too.
    stand_in = subprocess.check_output(["cargo", "run", "-q", "-p", "standin"], cwd=ROOT, text=True).strip()
    rounds = [
        (install_rustlings(work), from_nothing(f"LD_LIBRARY_PATH={stand_in}"), from_nothing()) for _ in range(ROUNDS)
    ]
    print("each round's rustlings, with a driver, and without:", [[round(x, 1) for x in times] for times in rounds])
    peer, with_driver, without = map(statistics.median, zip(*rounds))
    for name, value in [("no driver", without), ("the stand-in as the driver", with_driver)]:
        print(f"first verdict, {name}: {value:.1f} s; rustlings: {peer:.1f} s; ratio {value / peer:.2f}")
    print(f"then the bare command: {seconds(clone, GRADER):.2f} s, and unchanged: {seconds(clone, GRADER):.2f} s")
    first, again = (seconds(clone, GRADER, "completions", "bash") for _ in range(2))
    print(f"then the first command that needs the full grader: {first:.1f} s, and again: {again:.2f} s")


def save_to_verdict(work: Path, clone: Path) -> None:
    if not (work / "bin/rustlings").exists():
        install_rustlings(work)
    seconds(work, "bin/rustlings", "init")
    course = work / "rustlings"
    exercise = course / "exercises/01_variables/variables1.rs"
    exercise.write_text(exercise.read_text().replace("    x = 5", "    let x = 5"))
    ours, theirs = {}, []
    for folder in sorted((clone / "exercises").iterdir()):
        ours[folder.name] = after_edits(clone, folder / "src/main.rs", GRADER, "check", folder.name)
        theirs.append(after_edits(course, exercise, work / "bin/rustlings", "run", "variables1"))
    peer, slowest = statistics.median(theirs), max(ours, key=ours.__getitem__)
    for name, value in [("median exercise", statistics.median(ours.values())), (slowest, ours[slowest])]:
        print(f"save to verdict, {name}: {value:.2f} s; rustlings: {peer:.2f} s; ratio {value / peer:.2f}")


class Watching:
    """The grader's watch mode, in tmux."""

    def __init__(self, work: Path, workbook: Path, command: str) -> None:
        self.workbook = workbook
        self.socket = Path(tempfile.mkdtemp(dir=work)) / "tmux"
        self.saves = 0
        self.tmux("new-session", "-d", "-x", "120", "-y", "50", command)

    def tmux(self, *arguments: str) -> str:
        return subprocess.check_output(["tmux", "-S", self.socket, *arguments], cwd=self.workbook, text=True)

    def wait_for(self, words: str, or_a_first_curve: bool = False) -> None:
        """Until they are on the screen, and nothing is running."""
        while words not in (screen := self.tmux("capture-pane", "-p")) or "running…" in screen:
            if or_a_first_curve and "The curve is right" in screen:
                return
            time.sleep(0.02)

    def save(self, main: Path, to_the_first_curve: bool = False) -> float:
        """The program leaves a file, which shows that what is on the screen is of this save."""
        self.saves += 1
        mark = self.socket.with_name(str(self.saves))
        source = main.read_text()
        in_rust = source.replace("lab::run(", f'std::fs::write("{mark}", "").unwrap(); lab::run(')
        start = time.perf_counter()
        main.write_text(in_rust if main.suffix == ".rs" else f"open({str(mark)!r}, 'w').close()\n{source}")
        while not mark.exists():
            time.sleep(0.02)
        self.wait_for("Leaklings", to_the_first_curve)
        taken = time.perf_counter() - start
        self.wait_for("Leaklings")
        return taken


def first_curves(work: Path, clone: Path) -> None:
    workbook = work / "ranks"
    seconds(clone, GRADER, "init", workbook)
    for folder in list((workbook / "exercises").iterdir()):
        if not tomllib.loads((folder / "exercise.toml").read_text()).get("distributed"):
            shutil.rmtree(folder)
    for track, entry in [("rust", "src/main.rs"), ("pytorch", "pytorch/main.py")]:
        watch = Watching(work, workbook, f"CARGO_TARGET_DIR={clone}/target {clone / GRADER} --track {track}")
        for folder in sorted((workbook / "exercises").iterdir()):
            watch.wait_for(folder.name.replace("_", " ", 1))
            main = folder / entry
            starter = statistics.median(watch.save(main, to_the_first_curve=True) for _ in range(3))
            shutil.copytree((workbook / "solutions" / folder.name / entry).parent, main.parent, dirs_exist_ok=True)
            solution = watch.save(main, to_the_first_curve=True)
            print(f"save to first curve, {track}, {folder.name}: starter {starter:.2f} s; solution {solution:.2f} s")
            watch.tmux("send-keys", "n")
        watch.tmux("kill-server")


def watch_mode(work: Path, clone: Path) -> None:
    python = Path.home() / ".cache/leaklings/pytorch/bin/python"
    watch = Watching(work, clone, f"{GRADER} --track pytorch")
    starters, passes, imports = {}, {}, []
    for folder in sorted((clone / "exercises").iterdir()):
        watch.wait_for(folder.name.replace("_", " ", 1))
        main = folder / "pytorch/main.py"
        starters[folder.name] = statistics.median(watch.save(main) for _ in range(3))
        shutil.copytree(clone / "solutions" / folder.name / "pytorch", main.parent, dirs_exist_ok=True)
        passes[folder.name] = watch.save(main)
        imports.append(seconds(work, python, "-c", "import torch"))
        watch.tmux("send-keys", "n")
    watch.tmux("kill-server")
    peer = statistics.median(imports)
    for kind, times in [("starter", starters), ("solution", passes)]:
        slowest = max(times, key=times.__getitem__)
        for name, value in [("median", statistics.median(times.values())), (slowest, times[slowest])]:
            print(
                f"save to verdict, {kind}, {name}: {value:.2f} s; import torch: {peer:.2f} s; ratio {value / peer:.2f}"
            )


def time_and_memory(folder: Path, *command: str | Path) -> tuple[float, int]:
    """The seconds, and the MiB of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss >> 10


def runs(work: Path, clone: Path) -> None:
    results = {}
    for suffix, flags in [("", []), ("_solution", ["--solutions"])]:
        seconds(clone, GRADER, "check", *flags)
        for built in clone.glob("target/leaklings/builds/*-0/exercise"):
            program = work / (built.parent.name.removesuffix("-0") + suffix)
            shutil.copy(built, program)
            rounds = [time_and_memory(clone, program, "--device", "cpu") for _ in range(ROUNDS)]
            results[program.name] = sorted(rounds)[ROUNDS // 2]
    for column, unit in enumerate(["s", "MiB"]):
        values = {name: result[column] for name, result in results.items()}
        highest = [f"{name} {values[name]:.3g}" for name in sorted(values, key=values.__getitem__)[-3:]]
        print(f"runs, in {unit}: median {statistics.median(values.values()):.3g}; {', '.join(highest)}")


def gradescope(work: Path, clone: Path, track: str) -> None:
    """Submits the solutions: a pass takes longest, since it runs with two seeds."""
    folder = work / f"autograder-{track}"
    folder.mkdir()
    seconds(clone, GRADER, "gradescope", "--track", track, "--out", folder / "autograder.zip")
    seconds(folder, "unzip", "autograder.zip", "-d", "source")
    print(f"{track}, setup.sh: {seconds(folder, 'source/setup.sh'):.0f} s")
    for source in clone.glob("solutions/*/src" if track == "rust" else "solutions/*/pytorch"):
        shutil.copytree(source, folder / "submission" / source.relative_to(clone / "solutions"))
    on_one_core = ["taskset", "-c", "0"]
    # Rust gets half a core: a busy loop takes the other half.
    rival = subprocess.Popen([*on_one_core, "sh", "-c", "while :; do :; done" if track == "rust" else ":"])
    try:
        total, memory = time_and_memory(folder, *on_one_core, "env", f"AUTOGRADER={folder}", "source/run_autograder")
    finally:
        rival.terminate()
    tests = json.loads((folder / "results/results.json").read_text())["tests"]
    lost = [test for test in tests if test["score"] < test["max_score"]]
    print(f"{track}, {len(tests)} solutions: {total:.0f} s; these lost points: {lost}")
    # Python's runs are not the grader's own children, so their memory is not counted.
    if track == "rust":
        print(f"the largest process: {memory} MiB")


def disk_bytes(folder: Path) -> int:
    return int(subprocess.run(["du", "-sb", folder], capture_output=True, text=True).stdout.split()[0])


def make_class(folder: Path, clone: Path, students: int, entry: str) -> list[Path]:
    """Each student hands in every solution, with an edit of their own."""
    submissions = [folder / str(student) for student in range(students)]
    for student, submission in enumerate(submissions):
        for main in clone.glob(f"solutions/*/{entry}"):
            copy = submission / main.relative_to(clone / "solutions")
            shutil.copytree(main.parent, copy.parent)
            source = main.read_text()
            copy.write_text(edited(source, student) if main.suffix == ".rs" else f"{source}# {student}\n")
    return submissions


def sandbox(work: Path, clone: Path) -> None:
    for track, entry in [("rust", "src/main.rs"), ("pytorch", "pytorch/main.py")]:
        submissions = make_class(work / f"sandbox-{track}", clone, 4, entry)
        # These run quickly, so the sandbox's share is at its largest.
        command: list[str | Path] = [GRADER, "grade", "--track", track, "--only", "1,5,6,9", *submissions]
        rounds = [(seconds(clone, *command), seconds(clone, *command, "--no-sandbox")) for _ in range(ROUNDS)]
        confined, unconfined = map(statistics.median, zip(*rounds))
        ratios = " ".join(f"{own / other:.2f}" for own, other in rounds)
        print(f"{track}: {confined:.2f} s confined, {unconfined:.2f} s not; each round's ratio: {ratios}", flush=True)


def marking(work: Path, clone: Path) -> None:
    for students in [10, 100]:
        submissions = make_class(work / f"class-{students}", clone, students, "src/main.rs")
        scratch, marks = Path(tempfile.mkdtemp(dir=work)), work / "marks.csv"
        start, memory, disk = time.perf_counter(), 0, 0
        command: list[str | Path] = [GRADER, "grade", "--out", marks, *submissions]
        grader = subprocess.Popen(command, cwd=clone, env=os.environ | {"TMPDIR": str(scratch)}, stderr=subprocess.PIPE)
        while grader.poll() is None:
            status = Path(f"/proc/{grader.pid}/status").read_text().split()
            memory = int(status[status.index("VmHWM:") + 1]) if "VmHWM:" in status else memory
            disk = max(disk, disk_bytes(scratch))
            time.sleep(0.5)
        total = time.perf_counter() - start
        full = sum(row.split(",")[-3] == row.split(",")[-2] for row in marks.read_text().splitlines())
        print(f"{students} submissions: {total:.0f} s, {total / students:.1f} s each; {full} with full marks;", end=" ")
        print(f"the grader's memory {memory >> 10} MiB; scratch space {disk >> 20} MiB", flush=True)


def exam(work: Path, clone: Path) -> None:
    (work / "roster.csv").write_text("id\n" + "".join(f"s{number}\n" for number in range(120)))
    folder, marks = work / "exam", work / "marks.json"
    total = seconds(clone, GRADER, "exam", work / "roster.csv", "--out", folder)
    print(f"an exam for 120: {total:.0f} s, {disk_bytes(folder) >> 20} MiB")
    submissions = [
        shutil.copytree(key / "src", work / "papers" / key.name / "src").parent for key in folder.glob("key/*")
    ]
    for students in [12, 120]:
        total = seconds(clone, GRADER, "grade", "--exam", folder, "--out", marks, *submissions[:students])
        full = sum(student["total"] == student["possible"] for student in json.loads(marks.read_text())["students"])
        print(f"{students} papers: {total:.0f} s, {total / students:.2f} s each; {full} with full marks", flush=True)


def scaling(clone: Path) -> None:
    def median(*arguments: str) -> float:
        return statistics.median(seconds(clone, GRADER, *arguments) for _ in range(ROUNDS))

    # The template keeps one more tensor at every step.
    seconds(clone, GRADER, "new", "scaled")
    folder = next(clone.glob("exercises/*_scaled"))
    source = (folder / "src/main.rs").read_text()
    for steps in [1_000, 10_000]:
        (folder / "src/main.rs").write_text(source.replace("STEPS: usize = 24", f"STEPS: usize = {steps}"))
        print(f"{steps} steps and live tensors: check {median('check', 'scaled'):.2f} s,", end=" ")
        print(f"why {median('why', 'scaled'):.2f} s")
    for nodes in [100_000, 1_000_000]:
        chain = f"(0..{nodes}).try_fold(model.parameters()[3].clone(), |x, _| x.add_scalar(1.0))?.backward()?;"
        (folder / "src/main.rs").write_text(source.replace("let mut losses", f"{chain} let mut losses"))
        print(f"a chain of {nodes} nodes: check {median('check', 'scaled'):.2f} s")
    for total in [35, 350]:
        for number in range(len(list(clone.glob("exercises/*"))) + 1, total + 1):
            for parent in ["exercises", "solutions"]:
                shutil.copytree(next(clone.glob(f"{parent}/01_*")), clone / parent / f"{number}_copy_{number}")
        times = [f"{command[0]} {median(*command):.3f} s" for command in [["list"], ["check", "1"], ["why", "1"]]]
        print(f"{total} exercises: {', '.join(times)}")


def recording(clone: Path) -> None:
    source = clone / "target/recording"
    source.mkdir()
    shutil.copy(clone / "crates/kindling/examples/step_time/workloads.rs", source)
    (source / "main.rs").write_text(RECORDING)
    command: list[str | Path] = [GRADER, "check", "1", "--json", "--device", "cpu", "--source", source]
    print(json.loads(subprocess.run(command, cwd=clone, capture_output=True).stdout)["exercises"][0]["output"], end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = ["first", "save", "watch", "ranks", "runs", "class", "sandbox", "exam", "scope", "scale", "record"]
    parser.add_argument("measure", choices=names, nargs="+")
    measures = parser.parse_args().measure
    os.environ.pop("CARGO_TARGET_DIR", None)
    with tempfile.TemporaryDirectory() as name:
        work, clone = Path(name), Path(name) / "clone"
        seconds(work, "git", "clone", ROOT, clone)
        seconds(clone, "cargo", "fetch")
        if "first" in measures:
            first_verdict(work, clone)
        seconds(clone, "cargo", "run", "-p", "grader", "--", "check", "1")
        if "save" in measures:
            save_to_verdict(work, clone)
        # The other measures must not include the build of the full grader.
        seconds(clone, GRADER, "completions", "bash")
        if "watch" in measures:
            watch_mode(work, clone)
        if "ranks" in measures:
            first_curves(work, clone)
        if "record" in measures:
            recording(clone)
        if "runs" in measures:
            runs(work, clone)
        if "scope" in measures:
            gradescope(work, clone, "rust")
            gradescope(work, clone, "pytorch")
        if "class" in measures:
            marking(work, clone)
        if "sandbox" in measures:
            sandbox(work, clone)
        if "exam" in measures:
            exam(work, clone)
        if "scale" in measures:
            scaling(clone)


if __name__ == "__main__":
    main()
