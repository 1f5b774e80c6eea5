"""Runs each job on this machine's GPU, and under `why` simulated as that card. Prints the errors as a table.

With `--recorded FILE`, the real figures are those that `--record FILE` once wrote, and no GPU is needed.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FORMAT = 1
COUNTERS = ["peak_allocated", "peak_reserved"]
# Enough for the slowest job to be compiled on one core.
SECONDS = 900
Figures = dict[str, Any]


class Failed(Exception):
    pass


def json_from(command: list[str | Path], environment: dict[str, str] | None = None) -> Any:
    """The last line that it prints."""
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}))
    lines = run.stdout.splitlines()
    if not lines or not lines[-1].startswith("{"):
        raise Failed(run.stderr.strip()[-1000:] or f"it exited with {run.returncode}")
    return json.loads(lines[-1])


def on_the_gpu(job: Path) -> Figures:
    # A compiler with a warm cache skips its trials, and the memory that they take.
    with tempfile.TemporaryDirectory() as cache:
        caches = {"TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
        return json_from([sys.executable, HERE / "measure.py", job], caches)


def simulated(job: Path, command: str, card: str) -> Figures:
    options = ["--json", "--gpu", card, "--python", sys.executable, "--timeout", str(SECONDS)]
    answer = json_from([command, "why", job, *options])
    if answer["verdict"] in ("crashed", "timeout", "out_of_memory"):
        raise Failed(answer["findings"][0]["message"])
    return answer["summary"]


def row(name: str, real: Figures, ours: Figures) -> str:
    cells = [f"`{name}`"]
    for counter in COUNTERS:
        error = ours[counter] / real[counter] - 1
        cells += [f"{real[counter] / 2**20:,.0f}", f"{ours[counter] / 2**20:,.0f}"]
        cells.append("0" if ours[counter] == real[counter] else f"{error:+.2%}".replace("-", "−"))
    return f"| {' | '.join(cells)} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB", help="as in gpt [default: all]")
    parser.add_argument("--command", default="leaklings", help="the program that has `why`")
    parser.add_argument("--gpu", help="the card to simulate [default: the real one]")
    parser.add_argument("--parallel", type=int, default=1, metavar="N", help="run this many jobs at once")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--record", type=Path, metavar="FILE", help="write the real figures there too")
    source.add_argument("--recorded", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    known = sorted(path.stem for path in (HERE / "jobs").glob("*.py"))
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no job {', '.join(sorted(unknown))}. The jobs are {', '.join(known)}")
    arguments.names = arguments.names or known
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if importlib.util.find_spec("torch") is None:
        raise Failed(f"{sys.executable} has no PyTorch. Use a Python that has; the bundle takes it from PYTHON.")
    if arguments.recorded:
        record = json.loads(arguments.recorded.read_text(encoding="utf-8"))
    else:
        record = {"format": FORMAT, "machine": json_from([sys.executable, HERE / "measure.py"]), "jobs": {}}
    card = arguments.gpu or record["machine"]["card"]
    # An unknown card is refused now, and not after each job has run on it.
    check = subprocess.run([arguments.command, "why", "--gpu", card, "--help"], capture_output=True, text=True)
    if check.returncode:
        raise Failed(check.stderr.splitlines()[0])

    def compare(name: str) -> str | None:
        job = HERE / "jobs" / f"{name}.py"
        try:
            if not arguments.recorded:
                record["jobs"][name] = on_the_gpu(job)
            if name not in record["jobs"]:
                raise Failed("it has no recorded figures")
            return row(name, record["jobs"][name], simulated(job, arguments.command, card))
        except Failed as failure:
            print(f"{name} failed: {failure}", file=sys.stderr)
            return None

    print(", ".join(f"{key} {value}" for key, value in record["machine"].items()) + "\n")
    print("| job | allocated, MiB | simulated | error | reserved, MiB | simulated | error |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    has_failures = False
    with ThreadPoolExecutor(arguments.parallel) as pool:
        for name, line in zip(arguments.names, pool.map(compare, arguments.names)):
            print(line or f"| `{name}` | failed | | | | | |", flush=True)
            has_failures |= line is None
    if arguments.record:
        record["jobs"] = dict(sorted(record["jobs"].items()))
        arguments.record.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    return int(has_failures)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failed, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
