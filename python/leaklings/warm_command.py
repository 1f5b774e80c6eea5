"""The commands whose processes can be forks of a server: `python train.py`, and `torchrun` with its usual options."""

import argparse
import os
import shutil
import sys
from dataclasses import dataclass

from .launch import exit_now
from .launchers import have_gpus, variables_of

# These say how the ranks find one another, and simulated ones need not.
RENDEZVOUS = ["master-addr", "master-port", "rdzv-backend", "rdzv-endpoint", "rdzv-id", "node-rank"]


@dataclass
class Command:
    # The words before the script.
    launcher: list[str]
    # It has the fields of torchrun's `LaunchConfig` that `variables_of` reads.
    torchrun: argparse.Namespace | None = None

    def ranks(self, chosen: list[int]) -> list[int]:
        world = self.torchrun.max_nodes * self.torchrun.nproc_per_node if self.torchrun else 0
        return [rank for rank in chosen if rank < world]

    def take_the_variables_of(self, rank: int) -> None:
        if self.torchrun:
            os.environ.update(have_gpus(self.torchrun.nproc_per_node) | variables_of(rank, self.torchrun))
            if self.torchrun.nproc_per_node > 1:
                os.environ.setdefault("OMP_NUM_THREADS", "1")


def parse(words: list[str]) -> Command | None:
    """`None` for any other command. It imports no PyTorch, since a script may have variables to set before that."""
    program = shutil.which(words[0])
    # Or it may be another environment's.
    if program is None or os.path.dirname(program) != os.path.dirname(sys.executable):
        return None
    if os.path.samefile(program, sys.executable):
        at = 2 if words[1:2] == ["-u"] else 1
        command = Command(words[:at])
    elif os.path.basename(program) == "torchrun":
        at = next((index for index, word in enumerate(words) if word.endswith(".py")), len(words))
        if (config := parse_torchrun(words[1:at])) is None:
            return None
        command = Command(words[:at], config)
    else:
        return None
    return command if at < len(words) and os.path.isfile(words[at]) else None


def parse_torchrun(options: list[str]) -> argparse.Namespace | None:
    # torchrun takes its options from these too.
    if any(name.startswith("PET_") for name in os.environ):
        return None
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.set_defaults(role="default", max_restarts=0)
    parser.add_argument("--nproc-per-node", type=int, default=1)
    parser.add_argument("--nnodes", type=int, default=1, dest="max_nodes")
    parser.add_argument("--standalone", action="store_true")
    for name in RENDEZVOUS:
        parser.add_argument(f"--{name}")
    try:
        config, others = parser.parse_known_args([word.replace("_", "-") for word in options])
    except argparse.ArgumentError:
        return None
    return None if others else config


def fork_the_ranks(ranks: list[int]) -> int:
    """Returns only in the forks, each with its rank. This process waits for them, as torchrun's would."""
    children = []
    for rank in ranks:
        if (child := os.fork()) == 0:
            return rank
        children.append(child)
    statuses = [os.waitpid(child, 0)[1] for child in children]
    exit_now(int(any(statuses)))
