"""What lies ahead in a library's training loop. Of a loop that is not known here, nothing can be told."""

import math
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .edges import locals_of

# A single one, at the loop's end, is as good as three.
Periods = dict[str, float]


@dataclass
class Schedule:
    """In the library's own steps."""

    done: int
    total: float
    # How often each thing comes that is not a step, by a name such as "the `Trainer`'s evaluation".
    periods: Periods
    # The steps of one pass through the data.
    epoch: float


def schedule_in(frames: list[FrameType]) -> Schedule | None:
    for frame in frames:
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module == "transformers.trainer" and function == "_inner_training_loop":
            return of_transformers(dict(locals_of(frame))["self"])
        if module.endswith(".loops.fit_loop") and function == "run":
            return of_lightning(dict(locals_of(frame))["self"].trainer)
    return None


def of_transformers(trainer: Any) -> Schedule:
    state, arguments = trainer.state, trainer.args
    # For data with no length, `state.epoch` is the share of all the steps.
    epoch = round(state.global_step / state.epoch) if state.epoch else math.inf
    periods: Periods = {}
    for name, strategy, steps in [
        ("evaluation", arguments.eval_strategy, state.eval_steps),
        ("save", arguments.save_strategy, state.save_steps),
    ]:
        if strategy in ("steps", "epoch"):
            periods[f"the `Trainer`'s {name}"] = steps if strategy == "steps" else epoch
    if epoch < state.max_steps:
        periods["the end of an epoch"] = epoch
    return Schedule(state.global_step, state.max_steps, periods, epoch)


def of_lightning(trainer: Any) -> Schedule:
    epoch = trainer.num_training_batches
    total = epoch * trainer.max_epochs if trainer.max_epochs and trainer.max_epochs > 0 else math.inf
    if trainer.max_steps > 0:
        total = min(total, trainer.max_steps * trainer.accumulate_grad_batches)
    periods: Periods = {"the end of an epoch": epoch}
    if trainer.enable_validation:
        epochs_between = trainer.check_val_every_n_epoch or 1
        periods["Lightning's validation"] = (
            epoch * epochs_between if epochs_between > 1 else trainer.val_check_batch or epoch
        )
    return Schedule(trainer.fit_loop.epoch_loop.total_batch_idx, total, periods, epoch)
