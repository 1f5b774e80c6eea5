"""How many GPUs a simulated job has, where only its own code or settings say what it needs."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from . import launch, places
from .compiled.wrapping import wrap
from .processes import Process, end_the_run
from .schema import Caveat, Place
from .session import Session

# `crates/profiler/src/script/run.rs` reads it, and starts the job again with that many.
WANTED = "gpus"
# As `--gpus` allows.
MOST_GPUS = 16
# Often a launcher asks, and the answer is about one of its children. So all processes share this file.
ASKED = "asked-for-gpus"
# The functions in which libraries turn "all the GPUs" into a number.
TAKE_ALL_GPUS = {
    "determine_local_world_size",  # torchrun
    "_validate_launch_command",  # accelerate
    "auto_device_count",  # Lightning's "auto"
    "_normalize_parse_gpu_input_to_list",  # Lightning's -1
    "_get_all_device_indices",  # DataParallel
}
DEEPSPEEDS_LAUNCHER = os.path.join("deepspeed", "launcher", "runner.py")
# Those are no further than this from `device_count`.
FRAMES = 6


def simulated() -> int:
    return int(os.environ.get("NULLCUDA_DEVICES", 1))


class GpuCount:
    def __init__(self, process: Process, session: Session) -> None:
        self.process = process
        # What the user's own code in this process was told, and where.
        self.told: Caveat | None = None
        wrap(session, "torch.cuda:device_count", self.count)
        for package in ["lightning.fabric", "lightning_fabric"]:
            wrap(session, f"{package}.utilities.device_parser:_sanitize_gpu_ids", self.check_lightnings_devices)

    def check_lightnings_devices(self, check: Callable[..., Any], gpus: list[int], **kinds: bool) -> Any:
        self.need(max(gpus, default=0) + 1)
        return check(gpus, **kinds)

    def count(self, device_count: Callable[[], int]) -> int:
        self.need(len(os.environ.get("CUDA_VISIBLE_DEVICES", "").strip(", ").split(",")))
        count = device_count()
        codes = [frame.f_code for frame in places.stack(sys._getframe(1))[:FRAMES]]
        # Other modules' functions of this name only pass the question on.
        files = [it.co_filename for it in codes if not places.is_probe(it.co_filename) and it.co_name != "device_count"]
        caller = files[0] if files else ""
        if places.is_own(caller):
            self.told = self.told or told(count, here())
        takes_all = caller.endswith(DEEPSPEEDS_LAUNCHER) or any(code.co_name in TAKE_ALL_GPUS for code in codes)
        if simulated() == 1 and (takes_all or places.is_own(caller)):
            self.share(ASKED, json.dumps([[place.file, place.line] for place in here()]))
        return count

    def need(self, count: int) -> None:
        """With too few, the job starts again: PyTorch may have counted them already, and it does that only once."""
        if simulated() < count <= MOST_GPUS:
            self.share(WANTED, str(count))
            end_the_run(str(self.process.run_folder))
            launch.exit_now(1)

    def share(self, name: str, text: str) -> None:
        self.process.note(name, text)
        (self.process.folder / name).replace(self.process.run_folder / name)

    def caveats(self, has_given_up: bool) -> list[Caveat]:
        """A job that has given up may have found too few, however many there were."""
        if has_given_up and self.told:
            return [self.told]
        asked = self.process.run_folder / ASKED
        if simulated() == 1 and asked.exists():
            return [told(1, [Place(*place) for place in json.loads(asked.read_text())])]
        return []


def here() -> list[Place]:
    return places.recorded(places.current_origin("").places[:1])


def told(count: int, at: list[Place]) -> Caveat:
    return Caveat(f"The job asked how many GPUs there are, and was told {count}. `--gpus` sets that number.", at)
