"""Switches the usual experiment trackers off, so that a script which logs to one runs on."""

import functools
import os
from pathlib import Path
from types import ModuleType
from typing import Any

from ..imports import Action
from ..settings import Guard


def switch_off(guard: Guard) -> dict[str, Action]:
    """Where the network is allowed, a setting of the user's own has the last word."""
    # Those with no way to be off write files, which are thrown away.
    switches = {
        "WANDB_MODE": "disabled",
        "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_TRACKING_URI": Path(guard.folder, "mlruns").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "COMET_START_ONLINE": "0",
        "CLEARML_OFFLINE_MODE": "1",
        "NEPTUNE_MODE": "offline",
        "SWANLAB_MODE": "disabled",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "DO_NOT_TRACK": "1",
    }
    if guard.relay is None:
        os.environ.update(switches | dict(os.environ))
        return {}

    def overrule_the_script(tracker: ModuleType) -> None:
        # It may have set a variable before the import.
        os.environ.update(switches)
        if tracker.__name__ == "wandb":
            disable_wandb(tracker)
        elif tracker.__name__ == "mlflow":
            keep_mlflow_local(tracker)

    os.environ.update(switches)
    return dict.fromkeys(["wandb", "mlflow", "comet_ml", "clearml", "neptune", "swanlab"], overrule_the_script)


def disable_wandb(wandb: ModuleType) -> None:
    """An argument counts for more than a variable."""
    start = wandb.init

    @functools.wraps(start)
    def start_disabled(*args: Any, **kwargs: Any) -> Any:
        return start(*args, **kwargs | {"mode": "disabled"})

    vars(wandb).update(init=start_disabled, login=lambda *args, **kwargs: True)


def keep_mlflow_local(mlflow: ModuleType) -> None:
    """A script names its server in one of these two ways."""
    vars(mlflow).update(set_tracking_uri=lambda *args, **kwargs: None)
    if hasattr(mlflow, "MlflowClient"):
        make_client = mlflow.MlflowClient.__init__
        mlflow.MlflowClient.__init__ = lambda client, *args, **kwargs: make_client(client)
