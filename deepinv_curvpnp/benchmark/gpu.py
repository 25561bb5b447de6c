"""The Triton engine on this GPU: whether it agrees with the plain one, and how fast it is beside DRUNet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version

import deepinv as dinv
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..models import CUNet
from ..models.engines import EngineName
from ..models.engines.gpu.graphs import replayed
from ..optim import CurvPnP
from ..physics import named_kernel
from . import peers
from .speed import measure, parse_size
from .table import Row, Table, environment

FAILED = "FAILED"
_ENGINES: tuple[EngineName, ...] = ("plain", "triton")
_SIGMA, _KERNEL = 0.05, "motion:15,30"
_SECONDS = 0.3  # of calls for each row
_CALLS = 3  # a call runs as it is, then is captured, then is replayed
_TRAINING_BATCH = (8, 3, 192, 192)
#: The least agreement in dB. Rounding to float16, and for the gradient to bfloat16, stays well above these.
_IMAGE_DB, _GRADIENT_DB = 40.0, 15.0
_METHOD = (
    f"Colour, batch 1, blind; the gradient is of {_TRAINING_BATCH[0]} crops. Times are the median of the calls that "
    f"fit in {_SECONDS} s after warming up, each waited for. Agreement is the signal-to-error ratio against the plain "
    "engine in float32, for CUNet of the noise that it removes. Peers have random weights and are told the level."
)


def gpu_table(sizes: Sequence[str], device: torch.device, progress: bool = False) -> Table:
    """Check and time both engines. A row that fails its check holds :data:`FAILED`."""
    if device.type != "cuda":
        raise ValueError(f"The table gpu needs an NVIDIA GPU that this build of torch can use, not {device}.")
    shapes = {size: (1, 3, *parse_size(size)) for size in sizes}
    with torch.cuda.device(device):
        rows = list(tqdm(_rows(shapes, device), unit="row", leave=False, disable=not progress))
    return Table(rows, f"{_METHOD} Triton {version('triton')}. {environment(device)}")


def _rows(shapes: Mapping[str, tuple[int, ...]], device: torch.device) -> Iterator[Row]:
    for size, shape in shapes.items():
        with torch.no_grad():
            rows = [*_denoising(_picture(shape, device)), *_deblurring(_picture(shape, device))]
        yield from ({"px": size} | row for row in rows)
    yield from ({"px": str(_TRAINING_BATCH[-1])} | row for row in _gradients(_picture(_TRAINING_BATCH, device)))


def _denoising(x: Tensor) -> Iterator[Row]:
    y, drunet = _noisy(x), dinv.models.DRUNet(pretrained=None, device=x.device).eval()
    level = y.new_full((1, 1, *y.shape[-2:]), _SIGMA)
    shipped = _milliseconds(partial(drunet, y, _SIGMA), x.device)
    yield _row("DRUNet, as shipped", torch.float32, shipped, shipped)
    drunet.to(torch.float16, memory_format=torch.channels_last)
    inputs = [t.to(torch.float16, memory_format=torch.channels_last) for t in (y, level)]
    graphed = _milliseconds(lambda: replayed(drunet, None, lambda *t: (drunet(*t),), inputs), x.device)
    yield _row("DRUNet, channels-last in a CUDA graph", torch.float16, graphed, shipped)

    # The sides are not whole tiles of any kernel, and a flat bar brings in the logic for regions without noise.
    trials = [F.pad(_noisy(x)[..., 3:, 21:], (16, 0)) for _ in range(_CALLS)]

    def removed(network: nn.Module) -> Tensor:
        return torch.cat([trial - network(trial) for trial in trials])

    expected = removed(CUNet(engine="plain", device=x.device))
    for engine in _ENGINES:
        for dtype in (torch.float32, torch.float16):
            network: nn.Module = CUNet(engine=engine, precision=dtype, device=x.device)
            row = _row(f"CUNet, {engine}", dtype, _milliseconds(partial(network, y), x.device), shipped)
            yield row | _check(removed(network), expected, _IMAGE_DB)


def _deblurring(x: Tensor) -> Iterator[Row]:
    blur = dinv.physics.BlurFFT(x.shape[1:], named_kernel(_KERNEL).to(x.device), device=x.device)
    y, drunet = _noisy(blur.A(x)), dinv.models.DRUNet(pretrained=None, device=x.device).eval()
    shipped = _milliseconds(partial(peers.dpir, drunet, y, blur, _SIGMA), x.device)
    yield _row("DPIR, as shipped", torch.float32, shipped, shipped)

    def solver(engine: EngineName, dtype: torch.dtype) -> Callable[[], Tensor]:
        loop: nn.Module = CurvPnP(CUNet("restoration", engine=engine, precision=dtype, device=x.device), tol=0)
        return partial(loop, y, blur)

    expected = solver("plain", torch.float32)()
    for engine in _ENGINES:
        work = solver(engine, torch.float16)
        row = _row(f"CurvPnP, {engine}", torch.float16, _milliseconds(work, x.device), shipped)
        yield row | _check(work(), expected, _IMAGE_DB)


@torch.enable_grad()
def _gradients(x: Tensor) -> Iterator[Row]:
    y = _noisy(x)

    def gradient(network: CUNet) -> Tensor:
        # A level that is far too low gives a gradient that stands clear of rounding.
        loss = F.mse_loss(network.decompose(y, _SIGMA / 4, detach=True).image, x)
        parts = torch.autograd.grad(loss, [*network.denoiser.parameters()])
        return torch.cat([part.flatten() for part in parts])

    expected = gradient(CUNet(engine="plain", device=x.device).train())
    for engine in _ENGINES:
        work = partial(gradient, CUNet(engine=engine, precision=torch.bfloat16, device=x.device).train())
        row = _row(f"CUNet's gradient, {engine}", torch.bfloat16, _milliseconds(work, x.device))
        yield row | _check(work(), expected, _GRADIENT_DB)


def _picture(shape: tuple[int, ...], device: torch.device) -> Tensor:
    coarse = torch.rand(*shape[:2], shape[2] // 8, shape[3] // 8, generator=torch.Generator().manual_seed(0))
    return F.interpolate(coarse, shape[2:], mode="bilinear").to(device)


def _noisy(x: Tensor) -> Tensor:
    return x + _SIGMA * torch.randn_like(x)


def _milliseconds(work: Callable[[], object], device: torch.device) -> float:
    for _ in range(_CALLS - 1):
        work()
    return 1000 * measure(work, device, _SECONDS)[0]


def _row(name: str, dtype: torch.dtype, milliseconds: float, peer: float | None = None) -> Row:
    row: Row = {"method": name, "precision": str(dtype).removeprefix("torch."), "ms": milliseconds}
    return row | ({} if peer is None else {"times faster than as shipped": f"{peer / milliseconds:.1f}"})


def _check(found: Tensor, expected: Tensor, least: float) -> Row:
    decibels = 20 * (expected.norm() / (found - expected).norm()).log10().item()
    return {"agreement (dB)": f"{decibels:.0f}", "check": "ok" if decibels >= least else FAILED}
