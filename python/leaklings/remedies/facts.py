"""What a survey has learnt of a job. None of it keeps a model or a tensor alive."""

from dataclasses import dataclass, field
from typing import Literal

from .sites import Site, Stack

# What a call returns. `floats` is a tuple of float tensors, and `loss` anything that has a single float in it.
Output = Literal["float", "floats", "loss", "other"]


@dataclass
class Subject:
    """A model or an optimizer."""

    number: int
    kind: str
    # Where it and its parts were made.
    made: set[Stack]
    # The statements that were running as it was first used.
    sites: list[Site] = field(default_factory=list)


@dataclass
class Entry:
    """A module that the job calls from outside any other: the model itself, or a part of it."""

    path: str
    is_pytorchs: bool
    parameters: set[int]
    outputs: set[Output] = field(default_factory=set)


@dataclass
class Pretrained:
    """A Hugging Face model, which has its own switch for checkpointing."""

    path: str
    # `activation_checkpointing` or, before Transformers 5.23, `gradient_checkpointing`.
    switch: str
    # Whether `train()` would change what it computes.
    has_dropout: bool


@dataclass
class Model(Subject):
    """Paths begin with `blocks.MODEL`, and lists of modules are those of `blocks.items_for`."""

    entries: dict[int, Entry] = field(default_factory=dict)
    blocks: list[str] = field(default_factory=list)
    # Where it has no blocks: its longest `nn.Sequential` with the number of its segments, and its layers with weights.
    chain: tuple[str, int] | None = None
    layers: list[str] = field(default_factory=list)
    pretrained: list[Pretrained] = field(default_factory=list)
    has_batch_norm: bool = False
    is_in_f32: bool = False
    is_under_autocast: bool = False
    is_checkpointed: bool = False
    # Whether a call has saved activations for backward, and whether Hugging Face's layers have in training mode.
    builds_a_graph: bool = False
    is_in_training_mode: bool = False


@dataclass
class Optimizer(Subject):
    # The statements that were running as it was made.
    makers: list[Site] = field(default_factory=list)
    is_pytorchs: bool = False
    is_made_by_the_user: bool = False
    # The variables that had lists of its parameters by then.
    lists: set[str] = field(default_factory=set)
    parameters: set[int] = field(default_factory=set)
    # The values of `fused` and `foreach` in its groups. An optimizer without the option has none.
    fused: set[bool | None] = field(default_factory=set)
    foreach: set[bool | None] = field(default_factory=set)
    # Before its first update, as after `load_state_dict`.
    has_state: bool = False
    updates: int = 0
    # Why an update in backward would train differently, if it would.
    needs_whole_gradients: str | None = None


@dataclass
class Trainer:
    """A library's, which has switches of its own."""

    library: Literal["transformers", "lightning"]
    makers: list[Site]
    # The number of Hugging Face's `TrainingArguments`, and their `optim`.
    arguments: int | None = None
    optim: str = ""


@dataclass
class Facts:
    models: list[Model] = field(default_factory=list)
    optimizers: list[Optimizer] = field(default_factory=list)
    trainer: Trainer | None = None
    # The statements that were running as CUDA was initialised, and how many optimizers there were by then.
    first_on_the_gpu: list[Site] = field(default_factory=list)
    optimizers_before_the_gpu: int = 0
    has_run_backward: bool = False
    # The GPUs of its `DataParallel`, if it has one.
    replicas: int = 0
    is_compiled: bool = False
    is_sharded: bool = False
