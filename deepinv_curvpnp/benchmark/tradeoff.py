"""Denoising speed beside the PSNR that it buys."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import deepinv as dinv
import torch
from matplotlib.figure import Figure

from ..files.atomic import atomic
from ..restore import denoise
from . import peers
from .protocols import Case, scores
from .setup import Setup
from .speed import measure
from .table import Row, Table

_CASE, _SIDE, _ENOUGH_SECONDS = Case(25), 512, 3.0
#: With their PSNR on CBSD68 at that noise, given the level, from the tables of Zhang et al. (SCUNet).
_PEERS: dict[str, tuple[Callable[..., torch.nn.Module], float]] = {
    "FFDNet": (partial(dinv.models.FFDNet, n_conv_layers=12, nf=96, img_channels=3, orthogonal_init=False), 31.21),
    "DnCNN": (dinv.models.DnCNN, 31.24),
    "DRUNet": (dinv.models.DRUNet, 31.69),
    "SCUNet": (dinv.models.SCUNet, 31.79),
}


def tradeoff(setup: Setup) -> Iterator[Row]:
    """Ours are scored on the images. The peers' scores are published ones, so they appear only for CBSD68."""
    device = torch.device(setup.device)
    y = _CASE.noisy(torch.full((1, 3, _SIDE, _SIDE), 0.5, device=device))
    ours: dict[str, Callable[..., torch.Tensor]] = {
        "denoise(fast=True)": partial(denoise, fast=True, **setup.hardware),
        "CUNet": setup.network("gaussian"),
    }
    for name in (name for name in ours if setup.rows in name):
        figures = setup.mean(_CASE, lambda x, y, _, run=ours[name]: scores(run(y), x))  # type: ignore[misc]
        yield _row(name, figures["psnr"], "measured", measure(partial(ours[name], y), device, _ENOUGH_SECONDS)[0])
    for name, (build, psnr) in _PEERS.items():
        if setup.name.lower() == "cbsd68" and setup.rows in name:
            network = peers.Tuned(build(pretrained=None, device=device).eval(), setup.precision)
            yield _row(name, psnr, "published", measure(partial(network, y, 0.1), device, _ENOUGH_SECONDS)[0])


def plot_tradeoff(table: Table, path: Path) -> None:
    """Draw that table."""
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for row in table.rows:
        point, ours = (float(row["seconds"]), float(row["PSNR"])), row["source"] == "measured"
        axes.plot(*point, "o" if ours else "s", color="C0" if ours else "grey")
        axes.annotate(str(row["method"]), point, (0, 7), textcoords="offset points", ha="center")
    axes.margins(0.2)
    axes.set(xscale="log", xlabel=f"seconds at {_SIDE} px", ylabel="PSNR (dB) at noise 25")
    axes.set_title("Blue: ours, level unknown. Grey: published, level given", fontsize="medium")
    with atomic(path) as draft:
        figure.savefig(draft)


def _row(name: str, psnr: float, source: str, seconds: float) -> Row:
    return {"method": name, "PSNR": psnr, "source": source, "seconds": f"{seconds:.3g}"}
