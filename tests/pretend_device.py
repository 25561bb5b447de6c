"""A device that computes on the CPU, and refuses what a GPU would: CPU operands and, as Apple's does, float64.

Importing this registers it with torch for good, so only a process of its own may.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

aten = torch.ops.aten
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_TAKE_CPU_SCALARS = (aten.fill_, aten.masked_fill, aten.masked_fill_, *_INDEXING)  # as pointwise operations do


class _Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


_setup_privateuseone_for_python_backend("pretend", _Backend())
torch.__future__.set_swap_module_params_on_conversion(True)  # parameters stay the same objects, as on a GPU
DEVICE = torch.device("pretend", 0)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data):
        if data.dtype in (torch.float64, torch.complex128):
            raise TypeError(f"A {data.dtype} tensor reached the device.")
        data = data.resolve_conj().resolve_neg()
        self = cls._make_wrapper_subclass(
            cls, data.shape, data.stride(), data.storage_offset(), dtype=data.dtype, device=DEVICE
        )
        self.held = data
        return self

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class Pretending(TorchDispatchMode):
    """Within it, tensors can be made on the device and moved there."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _run(function, args, kwargs):
    operands, target = _leaves((*args, *kwargs.values())), kwargs.get("device")
    there, leaving = [t for t in operands if isinstance(t, OnDevice)], target and target.type != DEVICE.type
    if not there and (leaving or not target):
        return function(*args, **kwargs)
    if function not in (aten.copy_.default, aten._to_copy.default):
        _refuse_cpu_operands(function, args, operands)
    if function is aten.convolution.default and _is_unpacked(args[0].held):
        raise RuntimeError("A convolution got a channels-last view with gaps, which MPS can read as if it had none.")
    options = {name: _held(value) for name, value in kwargs.items()} | ({"device": "cpu"} if target else {})
    result = function(*_held(args), **options)
    if function._schema.is_mutable and isinstance(result, torch.Tensor):
        return kwargs.get("out", args[0])
    return result if leaving else _wrapped(result)


def _refuse_cpu_operands(function, args, operands):
    kind = function.overloadpacket
    if kind in _INDEXING and isinstance(args[0], OnDevice):
        operands = args[2:]  # indices may be on the CPU
    for operand in operands:
        if isinstance(operand, torch.Generator):
            raise RuntimeError(f"{function} got a generator of the CPU.")
        if isinstance(operand, torch.Tensor) and not isinstance(operand, OnDevice):
            takes_scalars = torch.Tag.pointwise in function.tags or kind in _TAKE_CPU_SCALARS
            if operand.ndim or not takes_scalars or (function._schema.is_mutable and operand is args[0]):
                raise RuntimeError(f"{function} got a tensor of shape {tuple(operand.shape)} that was left on the CPU.")


def _is_unpacked(x):
    return x.shape[1] > 1 and x.stride(1) == 1 and not x.movedim(1, -1).is_contiguous() and not x.is_contiguous()


def _leaves(values):
    return [leaf for value in values for leaf in (value if isinstance(value, list | tuple) else (value,))]


def _held(value):
    return type(value)(map(_held, value)) if isinstance(value, list | tuple) else getattr(value, "held", value)


def _wrapped(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_wrapped, value))
    return OnDevice(value) if isinstance(value, torch.Tensor) else value


def _copy(source, destination, non_blocking=False):
    destination.held.copy_(source)
    return destination


# torch.tensor(..., device=) goes around modes and subclasses, straight to these.
_kernels = torch.library.Library("aten", "IMPL", "PrivateUse1")
_kernels.impl(
    "empty_strided", lambda size, stride, dtype=None, **_: OnDevice(torch.empty_strided(size, stride, dtype=dtype))
)
_kernels.impl("empty.memory_format", lambda size, dtype=None, **_: OnDevice(torch.empty(size, dtype=dtype)))
_kernels.impl("_copy_from", _copy)
_kernels.impl("_local_scalar_dense", lambda tensor: tensor.held.item())
