"""CUDA graphs of a U-Net's pass. On a small image, launching its kernels takes longer than running them."""

import threading
from collections.abc import Callable, Hashable, Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

Pass = Callable[..., tuple[Tensor, ...]]
_LARGEST = 1 << 20  # pixels in a batch
_KEPT = 4  # graphs a network, since each holds on to the memory of its pass

#: By network, the latest kinds of call: ``None`` for one that has been seen once.
_graphs: WeakKeyDictionary[nn.Module, dict[Hashable, Pass | None]] = WeakKeyDictionary()
_lock = threading.Lock()  # a graph has one set of buffers


def replayed(network: nn.Module, function: Pass, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """``function(*inputs)``, without gradients: as it is the first time, and from a graph once the call recurs.

    The first call also compiles the kernels, which a capture may not do.
    """
    if inputs[0][:, 0].numel() > _LARGEST or (context := _context(inputs[0].device)) is None:
        return function(*inputs)
    layouts = tuple((t.shape, t.stride(), t.dtype) for t in inputs)
    # A graph reads the weights where they lay, so it follows changes in place, but not a move.
    key = (context, layouts, tuple(weight.data_ptr() for weight in network.parameters()))
    with _lock:
        known = _graphs.setdefault(network, {})
        graph = None
        if key in known:
            graph = known.pop(key) or _capture(function, inputs)
        known[key] = graph  # last, as the newest
        if len(known) > _KEPT:
            del known[next(iter(known))]
        return (graph or function)(*inputs)


def _context(device: torch.device) -> Hashable | None:
    """All else that a graph depends on, or ``None`` where there can be no graph."""
    if device.type != "cuda" or torch.cuda.is_current_stream_capturing():
        return None
    precision = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda"), torch.backends.cudnn.allow_tf32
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
