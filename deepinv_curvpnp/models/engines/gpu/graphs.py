"""CUDA graphs of calls that recur. Up to about a megapixel, launching the kernels takes longer than running them."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ....hardware import convolves_in_tf32
from ..plain import Pass

_LARGEST = 1 << 20  # pixels in a batch
_KEPT = 6  # graphs a network, since each holds on to the memory of its pass

#: By network, the latest kinds of call: ``None`` for one that has been seen once.
_graphs: WeakKeyDictionary[nn.Module, dict[Hashable, Pass | None]] = WeakKeyDictionary()
_lock = threading.RLock()  # a graph has one set of buffers


def replayed(network: nn.Module, kind: Hashable, function: Pass, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """``function(*inputs)``: as it is the first time, and from a graph once this kind of call recurs without gradients.

    The first call also compiles the kernels, which a capture may not do.
    """
    if inputs[0][:, 0].numel() > _LARGEST or (context := _context(inputs[0].device)) is None:
        return function(*inputs)
    layouts = tuple((t.shape, t.stride(), t.dtype) for t in inputs)
    # A graph reads the weights where they lay, so it follows changes in place, but not a move.
    key = (kind, context, layouts, *_addresses(network, []))
    with _lock:
        known = _graphs.setdefault(network, {})
        graph = None
        if key in known:
            graph = known.pop(key) or _capture(function, inputs)
        known[key] = graph  # last, as the newest
        if len(known) > _KEPT:
            del known[next(iter(known))]
        return (graph or function)(*inputs)


def _addresses(module: Any, found: list[int]) -> list[int]:
    """Of the weights. The GPU waits for this, and ``parameters()`` takes several times as long."""
    for weight in module._parameters.values():
        if weight is not None:
            found.append(weight.data_ptr())
    for child in module._modules.values():
        if child is not None:
            _addresses(child, found)
    return found


def _context(device: torch.device) -> Hashable | None:
    """All else that a graph depends on, or ``None`` where there can be no graph."""
    if device.type != "cuda" or torch.is_grad_enabled() or torch.cuda.is_current_stream_capturing():
        return None
    precision = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda"), convolves_in_tf32()
    return torch.cuda.current_stream(device), precision, torch.is_inference_mode_enabled()


def _capture(function: Pass, inputs: Sequence[Tensor]) -> Pass:
    graph, buffers = torch.cuda.CUDAGraph(), [t.clone() for t in inputs]
    # Autocast's cached weights are freed when its block ends, while the graph would go on reading them.
    uncached = torch.autocast("cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False)
    capture = torch.cuda.graph(graph, stream=torch.cuda.Stream(inputs[0].device), capture_error_mode="thread_local")
    with torch.cuda.device_of(inputs[0]), uncached, capture:
        outputs = function(*buffers)

    def replay(*inputs: Tensor) -> tuple[Tensor, ...]:
        for buffer, tensor in zip(buffers, inputs, strict=True):
            buffer.copy_(tensor)
        graph.replay()
        return tuple(output.clone() for output in outputs)

    return replay
