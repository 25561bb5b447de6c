"""The choice of engine and precision, and gradients through the fast engines."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call

from . import gpu
from .cpu import BandedEngine
from .cpu_training import LeanEngine
from .plain import Engine, Pass

__all__ = ["Engine", "EngineName", "Pass", "choose_engine", "curvature", "is_traced", "run"]

EngineName = Literal["auto", "plain", "triton"]


def is_traced() -> bool:
    """Whether a compiler, a tracer or ``torch.func`` is following the computation."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()


def choose_engine(name: EngineName, device: torch.device, training: bool) -> Engine:
    """The engine for one call. Tracing and ``torch.func`` need the plain one."""
    if name == "plain" or is_traced():
        return Engine()
    learning = training and torch.is_grad_enabled()
    if name == "triton":
        return gpu.engine(device, training, learning)
    if device.type != "cpu":
        return Engine()
    return LeanEngine() if learning else BandedEngine()


def run(network: nn.Module, engine: Engine, *inputs: Tensor) -> tuple[Tensor, ...]:
    """``network(engine, *inputs)``, differentiable with any engine."""
    if engine.differentiable or not torch.is_grad_enabled():
        return engine.run(network, *inputs)
    return _Recomputed.apply(network, engine, *inputs, *network.parameters())


def curvature(engine: Engine, u: Tensor) -> Tensor:
    """``engine.curvature(u)``, differentiable with any engine."""
    return (Engine() if torch.is_grad_enabled() and u.requires_grad else engine).curvature(u)


class _Recomputed(torch.autograd.Function):
    """Forward on a fast engine, which keeps no activations; backward through a second pass on the plain one."""

    @staticmethod
    def forward(ctx: Any, network: nn.Module, engine: Engine, *tensors: Tensor) -> tuple[Tensor, ...]:
        device = tensors[0].device.type
        ctx.network, ctx.names = network, [name for name, _ in network.named_parameters()]
        ctx.autocast = (device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device))
        ctx.save_for_backward(*tensors)
        return tuple(out.clone() for out in engine.run(network, *tensors[: -len(ctx.names)]))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        again, count = torch.is_grad_enabled(), len(ctx.names)
        with torch.enable_grad(), torch.autocast(*ctx.autocast):
            # Views end the search here, even where one input was computed from another.
            tensors = [tensor.view_as(tensor) for tensor in ctx.saved_tensors]
            parameters = dict(zip(ctx.names, tensors[-count:], strict=True))
            outputs = functional_call(ctx.network, parameters, (Engine(), *tensors[:-count]))
        live = [(out, gradient) for out, gradient in zip(outputs, gradients, strict=True) if out.requires_grad]
        wanted = [tensor for tensor in tensors if tensor.requires_grad]
        found = iter(torch.autograd.grad([o for o, _ in live], wanted, [g for _, g in live], create_graph=again))
        return None, None, *(next(found) if tensor.requires_grad else None for tensor in tensors)
