"""A simulated job's ranks. PyTorch's own process groups run, over a NCCL that sends nothing.

Only a few ranks run, and each other rank is taken to hold what the last of them holds.

- `groups` lets a process group start without the other ranks.
- `collectives` gives small collectives their values, and `mailbox` carries those between the processes.
- `libraries` does the same for DeepSpeed's optimizers, and for sharded checkpoints.
- `optimizer_state` speaks for the other ranks when the first FSDP saves its optimizer.
- `last` tells whether the last rank has code of its own, and so must run too.
- `data_parallel` is for the one scheme that has no ranks, and uses all its GPUs from one process.
- `member` and `holders` serve real GPUs too: a process's place among the ranks, and the names of its memory.
"""
