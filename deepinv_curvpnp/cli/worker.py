"""Restores one file after another, with the kernel and the weights loaded once."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .. import restore
from ..files.images import read_image, write_image
from ..hardware import choose_device, parse_precision
from ..models import CUNet, Networks
from ..noise import PhotonNoise
from ..optim import DropoutDeconvolution
from ..physics import as_kernel
from .console import wants_bars
from .jobs import COMPARE, UNCERTAINTY, Job
from .kernels import Kernel

_COMPARE_SIDE = 4096


class Worker:
    """Checks the options that need torch when it is made."""

    def __init__(self, arguments: Namespace, kernel: Kernel | None) -> None:
        self.arguments, bars = arguments, wants_bars(arguments.quiet)
        options: dict[str, Any] = {"sigma": arguments.sigma, "strength": arguments.strength, "tile": arguments.tile}
        options |= {"device": choose_device(arguments.device), "precision": parse_precision(arguments.precision)}
        options |= {"gain": arguments.gain, "offset": arguments.offset, "keep_outliers": arguments.keep_outliers}
        if arguments.networks:
            gaussian, photo, restoration = map(CUNet, arguments.networks)
            options["networks"] = Networks(gaussian=gaussian, photo=photo, restoration=restoration)
        self.origin = None
        if kernel is not None:
            try:
                blur = as_kernel(kernel)
            except ValueError as error:
                raise ValueError(f"--kernel {arguments.kernel}: {error}") from error
            options["kernel"] = blur.flip(-2, -1) if arguments.flip_kernel else blur
            self.origin = _origin(options["kernel"]) if arguments.factor > 1 else None
        if arguments.command == "upscale":
            options["factor"] = arguments.factor
        if arguments.command == "deblur":
            options["linear"] = arguments.linear
        if arguments.weights:
            options["weights"] = CUNet(arguments.weights)
        if arguments.method == "dropout":
            options["method"] = DropoutDeconvolution(
                arguments.preset or "default",
                steps=arguments.steps,
                seed=arguments.seed or 0,
                show_progress_bar=not arguments.quiet,  # even in a log: its first line is the expected time
            )
        self.function = partial(getattr(restore, arguments.command), progress=bars, **options)

    def restore(self, job: Job) -> dict[str, Any]:
        """Write the job's outputs, the main one last, and return what was found."""
        pixels, header = read_image(job.source)
        y, reports = torch.from_numpy(pixels), list[restore.Report]()
        colours = slice(0, y.shape[1] - header.alpha)
        nodata = header.nodata if self.arguments.nodata is None else self.arguments.nodata
        of_file = {"alpha": header.alpha, "colour": header.colour, "nodata": nodata}
        x = self.function(y, value_range=self.arguments.range or "auto", report=reports.append, **of_file)
        span = (reports[0].channels or reports)[0].value_range if colours.stop != 3 else reports[0].value_range

        outputs: list[tuple[Path | None, Any]] = [
            (job.beside(COMPARE), lambda: (_side_by_side(y[:1, colours], x[:1, colours], span), None)),
            (
                job.beside(UNCERTAINTY),
                lambda: (torch.cat([r.uncertainty for r in reports if r.uncertainty is not None]).numpy(), None),
            ),
            (job.target, lambda: (x.numpy(), header, self.origin)),
        ]
        for path, contents in outputs:
            if path and not (self.arguments.skip_existing and path.exists()):
                write_image(path, *contents())
        lows, highs = zip(*(report.value_range for report in reports), strict=True)
        return {
            "sigma": [report.sigma for report in reports],
            "noise": [[_describe(part) for part in report.channels or [report]] for report in reports],
            "outliers": [report.outliers for report in reports],
            "iterations": [report.iterations for report in reports],
            "range": [min(lows), max(highs)],
        }


def _describe(report: restore.Report) -> dict[str, Any]:
    noise = report.noise
    if isinstance(noise, PhotonNoise):
        return {"kind": "photon", "sigma": report.sigma, "gain": noise.gain.item(), "intercept": noise.intercept.item()}
    return {"kind": "even", "sigma": report.sigma}


def _origin(kernel: Tensor) -> tuple[float, float]:
    """The row and column of an enlarged image on which its source's first pixel is centred, given the blur."""
    weights = kernel.double().mean((0, 1))
    row, column = (
        len(taps) // 2 - float(taps @ torch.arange(len(taps)).double()) for taps in (weights.sum(1), weights.sum(0))
    )
    return round(row, 4), round(column, 4)  # what float32 weights can tell


def _side_by_side(before: Tensor, after: Tensor, span: tuple[float, float]) -> np.ndarray:
    """Both images at one size, in 8 bits."""
    shrink = max(1.0, max(after.shape[-2:]) / _COMPARE_SIDE)
    size, halves = [max(1, round(side / shrink)) for side in after.shape[-2:]], []
    for image in (before, after):
        shown = (image if image.shape[1] == 3 else image[:, :1]).double().sub(span[0]).div(span[1] - span[0])
        shown = shown.nan_to_num(0).clamp(0, 1).float()
        shown = F.interpolate(shown, size, mode="bicubic", antialias=True)
        halves.append(shown.mul_(255).clamp_(0, 255).round_().byte())
    return torch.cat(halves, -1).numpy()
