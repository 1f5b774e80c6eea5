"""Whether code that has not run could use the GPU, or keep a tensor. It could, unless all that it does is harmless."""

import ast
from collections.abc import Callable, Iterator

from .outline import Outline
from .syntax import ADDS_TO_A_CONTAINER, DEFINITIONS, calls_in, first_name, header_of, is_ours, last_name, suites_of

# By the name that a call begins with.
HARMLESS_OWNERS = {
    *"np numpy pd plt sns math time datetime os shutil json yaml csv pickle sys random gc warnings re".split(),
    *"logging logger log LOGGER wandb mlflow writer tqdm pbar progress progress_bar bar console parser".split(),
    *"scheduler lr_scheduler schedule".split(),
}
# By the name that it ends with.
HARMLESS_CALLS = {
    *"print pprint len int float str repr bool round abs min max sum sorted range enumerate zip isinstance".split(),
    *"list dict set tuple open Path exit quit getattr hasattr format join split strip keys values items get".split(),
    *"write write_text flush close mkdir exists dump dumps info debug warning error log add_scalar".split(),
    *"item tolist numpy cpu detach size dim numel mean parameters named_parameters zero_grad eval".split(),
    *"set_description set_postfix set_epoch get_last_lr manual_seed synchronize empty_cache is_available".split(),
    *"memory_allocated memory_reserved max_memory_allocated max_memory_reserved reset_peak_memory_stats".split(),
    *"memory_summary memory_stats mem_get_info no_grad inference_mode autocast".split(),
    *"barrier destroy_process_group get_rank get_world_size wait_for_everyone end_training finish".split(),
}
SAVES = {"save", "save_file", "save_pretrained", "save_model", "save_state", "save_checkpoint", "state_dict"}
# The user may have a method of such a name too, but most calls are of PyTorch's.
PYTORCHS_METHODS = {"step", "forward", "backward", "to", "train", "fit", "generate", "sample", "update"}
# After one of these, a value is on the host.
LEAVES_THE_GPU = {"item", "tolist", "numpy", "cpu", "float", "int", "len", "round", "time", "perf_counter"}
TAKES_SIZES = {"empty", "zeros", "ones", "rand", "randn", "repeat", "expand", "Resize", "RandomResizedCrop"}
TAKES_A_SHAPE = {"full", "randint", "interpolate"}
NAMES_OF_SIZES = {"size", "batch_size", "scale_factor", "max_length", "max_new_tokens", "seq_len"}


class GpuUse:
    def __init__(self, outline: Outline, counts_saves: bool, truth: Callable[[ast.expr], bool | None]) -> None:
        """`truth` has the outcome of a test that is already settled."""
        self.outline = outline
        self.harmless = HARMLESS_CALLS | (set() if counts_saves else SAVES)
        self.truth = truth
        self.entered: set[ast.stmt] = set()

    def first_in(self, statements: list[ast.stmt]) -> ast.stmt | None:
        if any(isinstance(statement, ast.Raise) for statement in statements):
            return None
        return next(filter(None, map(self.first_of, statements)), None)

    def first_of(self, statement: ast.stmt) -> ast.stmt | None:
        if isinstance(statement, (*DEFINITIONS, ast.Assert)) or is_ours(statement):
            return None
        if keeps_something(statement) or any(map(self.is_in_call, calls_in(header_of(statement)))):
            return statement
        suites = suites_of(statement)
        if isinstance(statement, ast.If) and (truth := self.truth(statement.test)) is not None:
            suites = [statement.body if truth else statement.orelse]
        return next(filter(None, map(self.first_in, suites)), None)

    def is_in_call(self, call: ast.Call) -> bool:
        name = last_name(call.func) or ""
        is_plain = isinstance(call.func, ast.Name)
        if not is_plain and first_name(call.func) in HARMLESS_OWNERS:
            return False
        functions = self.outline.functions.get(name, [])
        if functions and (is_plain or name not in PYTORCHS_METHODS | self.harmless):
            return any(self.is_in_function(function.owner) for function in functions if function.owner)
        if not is_plain and name in ADDS_TO_A_CONTAINER:
            return not all(map(is_on_the_host, call.args))
        return name not in self.harmless and name not in HARMLESS_OWNERS

    def is_in_function(self, function: ast.stmt) -> bool:
        if function in self.entered:
            return False
        # The caller's variables say nothing of this function's.
        inner = GpuUse(self.outline, True, lambda test: None)
        inner.harmless, inner.entered = self.harmless, self.entered | {function}
        return inner.first_in(suites_of(function)[0]) is not None


def sizes_in(expression: ast.expr, of_slices: bool = True) -> Iterator[ast.expr]:
    """The parts of it that give a tensor or a batch its size."""
    for node in ast.walk(expression):
        match node:
            case ast.Call() if first_name(node.func) not in HARMLESS_OWNERS:
                name = (last_name(node.func) or "").removeprefix("new_")
                yield from (
                    it for it in node.args if name in TAKES_SIZES or isinstance(it, ast.Tuple) and name in TAKES_A_SHAPE
                )
                yield from (keyword.value for keyword in node.keywords if keyword.arg in NAMES_OF_SIZES)
            case ast.Slice(lower=None, upper=ast.expr() as upper) if of_slices:
                yield upper


def keeps_something(statement: ast.stmt) -> bool:
    """With no call, as in `kept[step] = output` or `total += loss`. `group["lr"] = rate` keeps nothing new."""
    if isinstance(statement, ast.AugAssign):
        return isinstance(statement.op, ast.Add) and not is_on_the_host(statement.value)
    if not isinstance(statement, ast.Assign):
        return False
    has_a_product = any(isinstance(node, ast.MatMult) for node in ast.walk(statement.value))
    is_by_a_key = any(isinstance(it, ast.Subscript) and not is_on_the_host(it.slice) for it in statement.targets)
    thaws = any(last_name(target) == "requires_grad" for target in statement.targets)
    return has_a_product or thaws or (is_by_a_key and not is_on_the_host(statement.value))


def is_on_the_host(value: ast.expr) -> bool:
    match value:
        case ast.Constant() | ast.JoinedStr():
            return True
        case ast.Call():
            return last_name(value.func) in LEAVES_THE_GPU or first_name(value.func) in HARMLESS_OWNERS
        case ast.BinOp():
            return is_on_the_host(value.left) and not isinstance(value.op, ast.Add | ast.Sub)
    return False
