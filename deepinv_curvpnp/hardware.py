"""Devices, precisions and the processes that torchrun starts."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Literal

import torch
import torch.distributed as dist

from .ranks import torchrun_rank

Precision = torch.dtype | Literal["auto"] | None


def choose_device(name: torch.device | str | None = None) -> torch.device:
    """The named device, checked; by default this rank's GPU if torch can run on it, and otherwise the CPU."""
    if name is None:
        gpus = [n for n in range(torch.cuda.device_count()) if _has_kernels(n)] if torch.cuda.is_available() else []
        if gpus:
            return torch.device("cuda", gpus[int(os.environ.get("LOCAL_RANK", 0)) % len(gpus)])
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        device = torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"The device {name} cannot be used: {str(error).splitlines()[0]}") from error
    if device.type == "cuda" and not _has_kernels(device.index):
        raise ValueError(f"The device {name} cannot be used: this build of torch has no kernels for that GPU.")
    return device


def _has_kernels(index: int) -> bool:
    """Machine code runs on later GPUs of its own generation, and PTX (``compute_``) on every later one."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    capability = torch.cuda.get_device_capability(index)
    return not builds or any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in builds
    )


def convolves_in_tf32() -> bool:
    """Whether torch's float32 convolutions may use TF32. Reading ``allow_tf32`` raises after the newer settings."""
    backends: Any = torch.backends
    return backends.cudnn.conv.fp32_precision == "tf32"


def parse_precision(name: str) -> Precision:
    """``"auto"``, or the type with that name."""
    return "auto" if name == "auto" else getattr(torch, name)


def reduced_dtype(precision: Precision, device: torch.device) -> torch.dtype | None:
    """The 16-bit type to compute in, if any. ``"auto"`` picks one where the hardware makes it faster."""
    if precision != "auto":
        return precision if precision in (torch.float16, torch.bfloat16) else None
    if device.type == "cuda":
        return torch.float16 if torch.cuda.get_device_capability(device) >= (7, 0) else None
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None


def rank_and_count() -> tuple[int, int]:
    """This process's number, and how many there are: in its group if it has joined one, or else by torchrun."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else torchrun_rank()


@contextmanager
def process_group(device: torch.device) -> Iterator[int]:
    """Join the other processes of a torchrun job, if there are any, and give this one's rank.

    The block ends once every process has come to its end.
    """
    joins = rank_and_count()[1] > 1 and not dist.is_initialized()
    if joins:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
        dist.init_process_group(backend, timeout=timedelta(days=7))
    try:
        yield dist.get_rank() if dist.is_initialized() else 0
        if dist.is_initialized():
            dist.barrier()
    finally:
        if joins:
            dist.destroy_process_group()
