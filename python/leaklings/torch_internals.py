"""Every private name of PyTorch's that the probe uses. Ruff allows them in no other file.

When a new release of PyTorch breaks the probe, look here first. `self_test.py` catches a name
that still exists but has changed its meaning. The names of ops, such as `_to_copy`, are part of
PyTorch's schemas, and stay beside the rules that mention them.
"""

import importlib
import os
import pickle
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any, TypeVar

import torch
import torch.hub
from torch import Tensor
from torch._C._autograd import SavedTensor
from torch.utils._python_dispatch import TorchDispatchMode

from .patches import Patches

# What the probe puts a function of its own in place of: an owner and a name, for `Patches.replace`.

CALL_MODULE = torch.nn.Module, "_call_impl"
INITIALISE_CUDA = torch._C, "_cuda_init"
READ_MEMORY_STATS = torch._C, "_cuda_memoryStats"
RESET_PEAK_STATS = torch._C, "_cuda_resetPeakMemoryStats"
ENABLE_ALLOCATOR_CACHE = torch._C, "_cuda_cudaCachingAllocator_enable"
CLEAR_CUBLAS_WORKSPACES = torch._C, "_cuda_clearCublasWorkspaces"
ENABLE_CUDNN = torch._C, "_set_cudnn_enabled"
PUSH_SAVED_TENSOR_HOOKS = torch._C._autograd, "_push_saved_tensors_default_hooks"
POP_SAVED_TENSOR_HOOKS = torch._C._autograd, "_pop_saved_tensors_default_hooks"
WRITE_CHECKPOINT = torch.serialization, "_save"
GET_HUB_REPOSITORY = torch.hub, "_get_cache_or_reload"
if hasattr(torch._C, "_accelerator_setAllocatorSettings"):
    SET_ALLOCATOR_SETTINGS = torch._C, "_accelerator_setAllocatorSettings"
else:
    SET_ALLOCATOR_SETTINGS = torch._C, "_cuda_cudaCachingAllocator_set_allocator_settings"


# The dispatcher. `intercept.py` says why the key is this one.

KEY_NAME = "Negative"
KEY = torch._C._parse_dispatch_key(KEY_NAME)
BELOW_THE_KEY = torch._C._dispatch_keyset_full_after(KEY)
CUDA_KEY = torch._C.DispatchKey.CUDA
# Those of tensor subclasses and of `torch.func`.
WRAPPER_KEYS = [
    torch._C._parse_dispatch_key(name) for name in ["Python", "Functionalize", "FuncTorchDynamicLayerBackMode"]
]

# A context manager, inside which no tensor subclass's `__torch_function__` runs.
without_torch_function = torch._C.DisableTorchFunction
# The same for `__torch_dispatch__`, and for the modes that have one.
without_torch_dispatch = torch._C._DisableTorchDispatch


def is_watched() -> bool:
    """Whether this thread's ops pass through the key."""
    return torch._C._dispatch_tls_is_dispatch_key_included(KEY)


def watch_this_thread(is_on: bool) -> None:
    torch._C._dispatch_tls_set_dispatch_key_included(KEY, is_on)


def is_in_a_fake_kernel() -> bool:
    """The compiler works out a fake tensor's shape with such a kernel. Its tensors still claim to be on the device."""
    return torch._C._meta_in_tls_dispatch_include()


def let_higher_order_ops_pass(patches: Patches) -> None:
    """`flex_attention` and `torch.cond` have a dispatcher of their own, which fails at a key that it does not know."""
    for op in torch._ops._higher_order_ops.values():
        op.fallthrough(KEY)
    for_new_ops = torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS
    for_new_ops.append(KEY)
    patches.callback(for_new_ops.remove, KEY)


PYTHON_KEY = WRAPPER_KEYS[0]


@contextmanager
def with_torch_dispatch(is_on: bool) -> Iterator[None]:
    """Whether dispatch modes and tensor subclasses see this thread's ops."""
    was_off = torch._C._dispatch_tls_is_dispatch_key_excluded(PYTHON_KEY)
    torch._C._dispatch_tls_set_dispatch_key_excluded(PYTHON_KEY, not is_on)
    try:
        yield
    finally:
        torch._C._dispatch_tls_set_dispatch_key_excluded(PYTHON_KEY, was_off)


@contextmanager
def with_the_key() -> Iterator[None]:
    """Inside a mode or a subclass, where PyTorch has excluded the key, this thread's ops pass through it again."""
    was_excluded, was_watched = torch._C._dispatch_tls_is_dispatch_key_excluded(KEY), is_watched()
    torch._C._dispatch_tls_set_dispatch_key_excluded(KEY, False)
    watch_this_thread(True)
    try:
        yield
    finally:
        torch._C._dispatch_tls_set_dispatch_key_excluded(KEY, was_excluded)
        watch_this_thread(was_watched)


@contextmanager
def under_mode(mode: TorchDispatchMode) -> Iterator[None]:
    """As `with mode` does, but PyTorch's Python code is not told, and so takes its usual ways."""
    torch._C._push_on_torch_dispatch_stack(mode)
    try:
        yield
    finally:
        torch._C._pop_torch_dispatch_stack(None)


def is_a_wrapper(tensor: Tensor) -> bool:
    """Whether it is of a subclass that does its own ops, and may have no memory of its own."""
    return type(tensor) is not Tensor and torch._C._dispatch_keys(tensor).has(PYTHON_KEY)


def is_tracing() -> bool:
    """Whether one of the compiler's own modes is on."""
    kinds = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(kind) is not None for kind in [kinds.FAKE, kinds.PROXY, kinds.FUNCTIONAL])


def is_transformed() -> bool:
    """Whether ops are being traced, or are under a dispatch mode or `torch.func`. Their tensors may have no memory."""
    is_under_a_mode = torch._C._len_torch_dispatch_stack() > 0 or is_tracing()
    return bool(is_under_a_mode or torch._C._functorch.peek_interpreter_stack() is not None or torch._C._is_tracing())


def all_op_names() -> list[str]:
    return torch._C._dispatch_get_all_op_names()


def all_schemas() -> list[Any]:
    return torch._C._jit_get_all_schemas()


def schema_of(overload: Any) -> Any:
    return overload._schema


def ops_registered_for(key_name: str) -> set[str]:
    return set(torch._C._dispatch_get_registrations_for_dispatch_key(key_name))


def has_kernel_on_the_key(op_name: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(op_name, KEY_NAME)


def register_on_the_key(
    kernels: Iterable[tuple[str, Callable[..., Any]]], patches: Patches, namespace: str = "aten"
) -> None:
    """Each kernel gets the call's set of keys before the op's own arguments."""
    library = torch.library.Library(namespace, "IMPL")
    patches.callback(library._destroy)
    for op_name, kernel in kernels:
        # `Library.impl` would first inspect the stack, for each of two thousand ops.
        library.m.impl(op_name, KEY_NAME, kernel, True)


# Tensors and modules.

CPU = torch.device("cpu")
# The dictionaries in which a module has its named parts.
MODULE_PARTS = ("_modules", "_parameters", "_buffers")
# The child in which the result of `torch.compile(module)` has that module.
COMPILED_MODULE = "_orig_mod"


def is_initialised_module(attributes: dict[str, Any]) -> bool:
    """Whether `Module.__init__` has run on the object with this `__dict__`."""
    return "_modules" in attributes


def is_a_replica(module: torch.nn.Module) -> bool:
    """One of `DataParallel`'s."""
    return "_is_replica" in vars(module)


def count_hooks(module: torch.nn.Module) -> int:
    return len(module._forward_hooks) + len(module._forward_pre_hooks)


def is_counting_batches() -> bool:
    """Whether the innermost code of PyTorch's on the stack is a batch norm's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not frame.f_globals.get("__name__", "").startswith("torch.nn."):
        frame = frame.f_back
    return frame is not None and frame.f_globals["__name__"] == "torch.nn.modules.batchnorm"


def base_of(view: Tensor) -> Tensor | None:
    return view._base


def cpu_storage_at(address: int, size: int) -> Any:
    """It does not own the memory."""
    return torch._C._construct_storage_from_data_pointer(address, CPU, size)


def copy_lazy_flags(source: Tensor, target: Tensor) -> None:
    """A view may be conjugated or negated without its memory being changed."""
    torch._C._set_conj(target, source.is_conj())
    torch._C._set_neg(target, source.is_neg())


# Autograd.

# The function of `torch.autograd` that both `backward` and `grad` call.
BACKWARD = "_engine_run_backward"
# The base of the nodes of an `autograd.Function`, which are also its `ctx` objects.
CustomNode = torch._C._FunctionBase
# The nodes that save a checkpoint's inputs. Since PyTorch 2.12, its unpack hook has them in an attribute.
CHECKPOINT_NODES = {"CheckpointFunction", "_NoopSaveInputs"}
CHECKPOINT_INPUTS = "saved_args"
# Whether PyTorch shows what a node has saved without unpacking it, which would rerun a checkpoint.
CAN_PEEK = hasattr(SavedTensor, "data")


def running_node() -> Any:
    """The node that backward is running on this thread, or `None`."""
    return torch._C._current_autograd_node()


def next_node_number() -> int:
    """Each thread numbers the nodes that it makes, from zero."""
    return torch._C._autograd._get_sequence_nr()


def number_of(node: Any) -> int:
    try:
        return node._sequence_nr()
    except RuntimeError:
        # A `ctx` that has outlived its node.
        return -1


def makes_one_number(node: Any) -> bool:
    """Whether the op of this node gave a single number, as a loss is."""
    return all(size == 1 for size in node._input_metadata[0].shape)


@cache
def saved_slots(node_type: type) -> list[str]:
    """Such as `self` and `mat2`."""
    return [name.removeprefix("_raw_saved_") for name in dir(node_type) if name.startswith("_raw_saved_")]


def saved_in(node: Any, slot: str) -> list[Any]:
    """Tensors or, under `saved_tensors_hooks`, what they were packed into and the hook that unpacks them."""
    unpacking_prefix = "saved_" if isinstance(node, CustomNode) else "_saved_"
    try:
        contents = getattr(node, ("_raw_saved_" if CAN_PEEK else unpacking_prefix) + slot)
    except RuntimeError:
        # Backward has freed it.
        return []
    items = [item for item in (contents if isinstance(contents, tuple) else [contents]) if item is not None]
    return [part for item in items for part in parts_of_saved(item)] if CAN_PEEK else items


def is_saved_tensor(value: Any) -> bool:
    return CAN_PEEK and type(value) is SavedTensor


def parts_of_saved(saved: Any) -> list[Any]:
    return [part for part in [saved.data, saved.unpack_hook] if part is not None]


# The device and its allocator.

MOST_HISTORY = 1_000_000


def device_count() -> int:
    """The runtime's own count. `torch.cuda.device_count` may ask NVML, which is not simulated."""
    return torch._C._cuda_getDeviceCount()


def current_stream() -> int:
    return torch._C._cuda_getCurrentRawStream(torch._C._cuda_getDevice())


def once_cuda_is_initialised(function: Callable[[], None]) -> None:
    torch.cuda._lazy_call(function)


def on_each_failed_allocation(function: Callable[..., None]) -> None:
    """The allocator calls it before it raises the error. That cannot be undone."""
    torch._C._cuda_attach_out_of_memory_observer(function)


def cublas_workspace_sizes(device: int) -> list[int]:
    """Those of cuBLAS's and of cuBLASLt's, as `CublasHandlePool.cpp` works them out. PyTorch does not tell them."""
    parts = re.findall(r":(\d+):(\d+)", os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""))
    usual = 32 << 20 if torch.cuda.get_device_capability(device) >= (9, 0) else (2 * 4096 + 8 * 16) << 10
    own = sum(int(kibibytes) * int(count) << 10 for kibibytes, count in parts) if parts else usual
    of_lt = os.environ.get("CUBLASLT_WORKSPACE_SIZE", "")
    return [own, int(of_lt) << 10 if of_lt.isdigit() else 1 << 20]


def start_history() -> None:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=MOST_HISTORY)


def stop_history() -> None:
    torch.cuda.memory._record_memory_history(enabled=None)


def snapshot() -> dict[str, Any]:
    """The segments and the history, in the form that PyTorch's memory viewer opens."""
    return torch.cuda.memory._snapshot()


# The compiler. Its modules are imported late, so `compiled.wrapping.wrap` takes these by name.

AROUND_COMPILING = "torch._dynamo.callback:CompilationCallbackHandler.install_callbacks"
COMPILE_GRAPH = "torch._dynamo.output_graph:OutputGraph.call_user_compiler"
RUN_COMPILED_GRAPH = "torch._inductor.output_code:CompiledFxGraph.__call__"
SAVE_TRACE = "torch._functorch._aot_autograd.autograd_cache:AOTAutogradCache.save"
SAVE_CODE = "torch._inductor.codecache:FxGraphCache._save_graph"
FILE_OF_TIMINGS = "torch._inductor.codecache:CacheBase.get_local_cache_path"
READ_TIMER = "torch.cuda.streams:Event.elapsed_time"
WRITE_CPP_WRAPPER = "torch._inductor.graph:GraphLowering.codegen_with_cpp_wrapper"
FIND_CPP_COMPILER = "torch._inductor.cpp_builder:cpp_compiler_search"
LAUNCH_GENERATED_KERNEL = "torch._inductor.runtime.triton_heuristics:CachingAutotuner.run"
LAUNCH_TRITON_KERNEL = "triton.runtime.jit:JITFunction.run"
TUNE_TRITON_KERNEL = "triton.runtime.autotuner:Autotuner.run"
BUILD_TRITON_LAUNCHER = "triton.runtime.build:_build"
LOAD_TRITON_LAUNCHER = "triton.runtime.build:_load_module_from_path"
ALLOCATE_IN_GENERATED_CODE = torch._C._dynamo.guards, "_empty_strided_cuda"

Function = TypeVar("Function", bound=Callable[..., Any])

# Dynamo reads this as true in the code that it traces. It is false whenever it really runs.
is_traced_by_dynamo = torch.compiler.is_dynamo_compiling


def hide_from_dynamo(function: Function) -> Function:
    """Below a compiled function, Dynamo compiles each frame that starts. It now leaves this one alone.

    It still traces into the function from a caller, so there the function must ask `is_traced_by_dynamo`.
    """
    return skip_frames_of(function, for_calls=torch._C._dynamo.eval_frame._FrameAction.SKIP)


def hide_only_itself_from_dynamo(function: Function) -> Function:
    """For a function that calls the user's code, which is to be compiled as usual."""
    return skip_frames_of(function, for_calls=torch._C._dynamo.eval_frame._FrameAction.DEFAULT)


def skip_frames_of(function: Function, for_calls: Any) -> Function:
    frames = torch._C._dynamo.eval_frame
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(frames._FrameAction.SKIP, for_calls))
    return function


def call_while_tracing(function: Callable[..., Any]) -> None:
    """As `torch.compiler.assume_constant_result` has it, which would import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_fake(tensor: Tensor) -> bool:
    """The compiler keeps those that it has traced with, and their graphs."""
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def run_first_calls_like_the_rest() -> None:
    """A graph's first call is checked under a dispatch mode, which would hide its ops from us. The check only warns."""
    config = importlib.import_module("torch._functorch.config")
    if hasattr(config, "check_custom_op_aliasing"):
        config.check_custom_op_aliasing = False  # type: ignore[attr-defined]


def keep_no_tunings() -> None:
    importlib.import_module("torch._inductor.config").autotune_local_cache = False  # type: ignore[attr-defined]


def tag_the_cache(tag: str) -> None:
    """What is compiled from here on is found only under this tag."""
    importlib.import_module("torch.compiler.config").cache_key_tag = tag  # type: ignore[attr-defined]


def is_choosing_padding(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "torch._inductor.fx_passes.pad_mm"


def folder_of_generated_code() -> str:
    return importlib.import_module("torch._inductor.runtime.cache_dir_utils").cache_dir()


def source_of_generated_line(file: str, line: int) -> list[tuple[str, int]]:
    """The stack under which its op was traced, innermost first."""
    frames = torch._inductor.codecache.PyCodeCache.stack_frames_for_code(file, line)
    return [(frame["filename"], frame["line"]) for frame in frames or []]


def tensor_names_of(kernel: Any) -> list[str]:
    """Those of a generated kernel's arguments, of which the tensors come first. A handwritten one's mean nothing."""
    return [] if kernel.custom_kernel else list(kernel.triton_meta["signature"])


# The rest.


def flash_attention_on_cpu(*args: Any, **kwargs: Any) -> Any:
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(*args, **kwargs)


def flash_attention_backward_on_cpu(*args: Any, **kwargs: Any) -> Any:
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(*args, **kwargs)


def import_dynamo() -> None:
    importlib.import_module("torch._dynamo")


def picklers_left_by_save() -> list[Any]:
    """Before PyTorch 2.10, each `torch.save` makes a class, whose `persistent_id` holds all that it saved."""
    return [it for it in pickle.Pickler.__subclasses__() if it.__qualname__ == "_save.<locals>.PyTorchPickler"]


# Process groups.


def is_gloo(group: Any, device: torch.device) -> bool:
    return isinstance(group._get_backend(device), torch.distributed.ProcessGroupGloo)


def finished_collective(op: Any, outputs: Any) -> Any:
    """What one of `c10d`'s ops returns: nothing, its work, or its outputs and its work."""
    future: torch.futures.Future[Any] = torch.futures.Future()
    future.set_result([outputs] if isinstance(outputs, Tensor) else outputs)
    work = torch._C._distributed_c10d._create_work_from_future(future).boxed()
    return [None, work, (outputs, work)][len(op._schema.returns)]


def result_of_collective(name: str, first_argument: Any, held: Any) -> Any:
    """The same, with a work that holds `held`."""
    future: torch.futures.Future[Any] = torch.futures.Future()
    future.set_result(held)
    work = torch._C._distributed_c10d._create_work_from_future(future).boxed()
    return [None, work, (first_argument, work)][len(getattr(torch.ops.c10d, name).default._schema.returns)]


def backend_of(group: Any, device: torch.device) -> Any:
    """It raises PyTorch's own error if the group takes no tensors of that device."""
    return group._get_backend(device)


def replace_collectives(kernels: Mapping[str, Callable[..., Any]], patches: Patches) -> None:
    """In the place of those of `c10d`'s ops that call a backend."""
    library = torch.library.Library("c10d", "IMPL")
    patches.callback(library._destroy)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, kernel in kernels.items():
            for key in ["CPU", "CUDA"]:
                library.m.impl(name, key, kernel, False)


def replace_backends(devices_by_name: dict[str, list[str]], patches: Patches) -> None:
    """A new process group gets a backend that connects to nothing, for the same devices as the one that it asks for."""
    c10d, fake = torch.distributed.distributed_c10d, torch._C._distributed_c10d.FakeProcessGroup

    def new_backend(_store: Any, rank: int, size: int, _timeout: Any) -> Any:
        return fake._create_internal(rank, size)

    def new_group(size: int, rank: int, ranks: list[int], backend: str, *args: Any, **kwargs: Any) -> Any:
        name = "simulated_gloo" if "gloo" in backend else "simulated_nccl"
        return new_real_group(size, rank, ranks, c10d.Backend(name), *args, **kwargs)

    for name, devices in devices_by_name.items():
        c10d.Backend.register_backend(f"simulated_{name}", new_backend, devices=devices)
    new_real_group = patches.replace(c10d, "_new_process_group_helper", new_group)


def import_distributed() -> None:
    """All that a rank may come to import."""
    for name in ["optim", "fsdp", "tensor.parallel", "pipelining", "checkpoint.state_dict", "nn.functional"]:
        importlib.import_module(f"torch.distributed.{name}")


def wrap_what_subclasses_run(wrap: Callable[[Callable[..., Any]], Callable[..., Any]], patches: Patches) -> None:
    """Where a `DTensor` redistributes an op's arguments, and where a collective's result runs an op."""
    dispatcher = importlib.import_module("torch.distributed.tensor._dispatch").OpDispatcher
    patches.replace(dispatcher, "redistribute_local_args", staticmethod(wrap(dispatcher.redistribute_local_args)))
    result = importlib.import_module("torch.distributed._functional_collectives").AsyncCollectiveTensor
    patches.replace(result, "__torch_dispatch__", classmethod(wrap(result.__torch_dispatch__.__func__)))


# A boxed reduction tells no factor, and in PyTorch 2.8 no kind. This has that of the call from Python, by its thread.
running_reductions: dict[int, Any] = {}


def kind_of_reduction(boxed: Any) -> Any:
    """`None` if it cannot be known."""
    if hasattr(boxed, "op"):
        return torch.distributed.ReduceOp.RedOpType(boxed.op())
    return getattr(running_reductions.get(threading.get_ident()), "op", None)


def factor_of_reduction() -> float | Tensor | None:
    """That by which the running `PREMUL_SUM` multiplies; `None` if it cannot be known."""
    reduction = running_reductions.get(threading.get_ident())
    return None if reduction is None else reduction.__getstate__()[1]


def note_kinds_of_reductions(patches: Patches) -> None:
    if torch.__version__ < "2.11":
        note_reductions(patches)


def note_reductions(patches: Patches) -> None:
    def noting(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            found = [it.reduceOp for it in [*args, *kwargs.values()] if hasattr(it, "reduceOp")]
            running_reductions[threading.get_ident()] = found[0] if found else None
            try:
                return method(*args, **kwargs)
            finally:
                del running_reductions[threading.get_ident()]

        return call

    group = torch.distributed.ProcessGroup
    for (
        name
    ) in "allreduce allreduce_coalesced reduce reduce_scatter _reduce_scatter_base reduce_scatter_single".split():
        if hasattr(group, name):
            patches.replace(group, name, noting(getattr(group, name)))


def is_a_whole_buffer(tensor: Tensor) -> bool:
    return tensor._base is None or tensor._base.nbytes == tensor.nbytes


def backward_pass() -> int:
    """The number of the one that is running."""
    return int(torch._C._current_graph_task_id())


def unsharded_tensors(value: Any) -> tuple[list[Tensor | None], list[Tensor | None]]:
    """What either FSDP has gathered of a parameter, and that one's whole gradients. Nothing for any other object."""
    kind = type(value)
    if kind.__name__ == "FSDPParam":
        whole = getattr(value, "_unsharded_param", None)
        # The peak may come while `fully_shard` is still making it.
        gradients = [getattr(value, "unsharded_accumulated_grad", None), None if whole is None else whole.grad]
        return [*getattr(value, "all_gather_outputs", [])], gradients
    if kind.__name__ == "AllGatherResult":
        return [value.all_gather_output], []
    if kind.__name__ == "ReduceScatterState":
        return [], [value.reduce_scatter_input]
    if kind.__name__ == "FlatParamHandle" and hasattr(value.flat_param, "_full_param_padded"):
        flat = value.flat_param
        is_whole = flat.grad is not None and flat.grad.numel() > flat._sharded_size.numel()
        gathered = [flat._full_param_padded, getattr(flat, "_full_prec_full_param_padded", None)]
        return gathered, [flat.grad] if is_whole else []
    return [], []


def gathered_and_sharded(value: Any) -> tuple[Tensor | None, Tensor] | None:
    """While a parameter is gathered, FSDP puts the first of these in its module. An optimizer has the second."""
    is_fsdps = type(value).__name__ == "FSDPParam"
    return (getattr(value, "_unsharded_param", None), value.sharded_param) if is_fsdps else None


def own_shard(value: Any) -> Tensor | None:
    """Either FSDP keeps it aside while a parameter is gathered."""
    if type(value).__name__ == "FlatParamHandle":
        return getattr(value.flat_param, "_local_shard", None)
    return getattr(value, "_sharded_param_data", None) if type(value).__name__ == "FSDPParam" else None


def is_a_flat_shard(parameter: Tensor) -> bool:
    """The first FSDP marks its parameters so."""
    return "_fsdp_flattened" in vars(parameter)


def is_a_flat_parameter(value: object) -> bool:
    """The first FSDP's, of which a block's weights are views."""
    return type(value) is torch.nn.Parameter and "_is_flat_param" in vars(value)


FSDP_OPTIMIZERS = "torch.distributed.fsdp._optim_utils"
LIST_FSDP_STATE = f"{FSDP_OPTIMIZERS}:_map_param_key_to_optim_keys"
DESCRIBE_FSDP_STATE = f"{FSDP_OPTIMIZERS}:_allgather_state_info"


def key_of_fsdp_state(names: list[str]) -> Any:
    return importlib.import_module(FSDP_OPTIMIZERS)._OptimStateKey(tuple(names), is_fsdp_managed=True)


def info_of_fsdp_state(state: dict[str, Any]) -> Any:
    """What a rank with one element of a parameter tells the others of that one's optimizer state."""
    module = importlib.import_module(FSDP_OPTIMIZERS)
    info = module.StateInfo({}, {}, {})
    for name, value in state.items():
        if not isinstance(value, Tensor):
            info.non_tensors[name] = value
        elif value.dim() == 0:
            info.scalar_tensors[name] = value.clone()
        else:
            info.tensors[name] = module._PosDimTensorInfo(torch.Size([1]), value.dtype)
    return info


def local_part(value: Any) -> Any:
    """This rank's part of a `DTensor`. Anything else is its own."""
    return value._local_tensor if type(value).__name__ == "DTensor" else value


def plain_values(tensor: Tensor) -> Tensor:
    """The same, and also from inside the result of a functional collective."""
    part: Any = local_part(tensor)
    return part.elem if type(part).__name__ == "AsyncCollectiveTensor" else part


def is_a_parameter(value: Any) -> bool:
    """A `DTensor` that is one stays a `DTensor`."""
    is_a_subclass = issubclass(type(value), Tensor) and vars(value).get("_is_param", False)
    return bool(is_a_subclass or issubclass(type(value), torch.nn.Parameter))
