"""The values of the fused kernels that only a GPU has. Each takes its op's arguments by name, on the CPU."""

from collections.abc import Callable
from typing import Any

import torch
from leaklings.faults import refuse
from leaklings.torch_internals import flash_attention_backward_on_cpu, flash_attention_on_cpu
from torch import Tensor

Arguments = dict[str, Any]


def attention_options(given: Arguments) -> Arguments:
    if given.get("dropout_p"):
        refuse("the simulated GPU cannot compute fused attention with dropout")
    return {"attn_mask": given.get("attn_bias"), "scale": given.get("scale")}


def attention_inputs(given: Arguments) -> list[Tensor]:
    return [given[name].contiguous() for name in ["query", "key", "value"]]


def attention_forward(given: Arguments) -> tuple[Tensor, Tensor]:
    is_causal = bool(given.get("is_causal"))
    output, logsumexp = flash_attention_on_cpu(*attention_inputs(given), 0.0, is_causal, **attention_options(given))
    return output, logsumexp


def attention(given: Arguments) -> list[Tensor]:
    return [attention_forward(given)[0]]


def attention_backward(given: Arguments) -> list[Tensor]:
    """A GPU pads what forward has saved, so this computes it again."""
    if given.get("grad_input_mask", [False] * 4)[3]:
        refuse("the simulated GPU cannot compute the gradient of fused attention's bias")
    gradient = given["grad_out"] if "grad_out" in given else given["grad_out_"]
    saved = [*attention_inputs(given), *attention_forward(given)]
    is_causal, options = bool(given.get("is_causal")), attention_options(given)
    return list(flash_attention_backward_on_cpu(gradient.contiguous(), *saved, 0.0, is_causal, **options))


def normalised_dimensions(given: Arguments) -> list[int]:
    return list(range(-len(given["normalized_shape"]), 0))


def rms_norm(given: Arguments) -> list[Tensor]:
    x, weight, epsilon = given["input"], given["weight"], given["eps"]
    mean_square = x.square().mean(normalised_dimensions(given), keepdim=True)
    rstd = (mean_square + (torch.finfo(x.dtype).eps if epsilon is None else epsilon)).rsqrt()
    return [x * rstd if weight is None else x * rstd * weight, rstd]


def rms_norm_backward(given: Arguments) -> list[Tensor]:
    gradient, weight, rstd = given["grad_out"], given["weight"], given["rstd"]
    normalised = given["input"] * rstd
    scaled = gradient if weight is None else gradient * weight
    along = (scaled * normalised).mean(normalised_dimensions(given), keepdim=True)
    of_weight = (gradient * normalised).reshape(-1, *given["normalized_shape"]).sum(0)
    return [(scaled - normalised * along) * rstd, of_weight]


ON_THE_CPU: dict[str, Callable[[Arguments], list[Tensor]]] = {
    "_scaled_dot_product_efficient_attention": attention,
    "_scaled_dot_product_efficient_attention_backward": attention_backward,
    "_scaled_dot_product_flash_attention": attention,
    "_scaled_dot_product_flash_attention_backward": attention_backward,
    "_fused_rms_norm": rms_norm,
    "_fused_rms_norm_backward": rms_norm_backward,
}
