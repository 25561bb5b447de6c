"""Restores one file after another, with the kernel and the weights loaded once."""

import timeit
from argparse import Namespace
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .. import restore
from ..blur import stacked
from ..files.images import Header, read_image, write_image
from ..hardware import choose_device, parse_precision
from ..models import CUNet, Networks
from ..models.networks import Role
from ..noise import PhotonNoise
from ..optim import DropoutDeconvolution
from .axes import Stack
from .blurs import Blurs
from .console import wants_bars
from .jobs import COMPARE, KERNEL, UNCERTAINTY, Job
from .kernels import Kernel

_COMPARE_SIDE = 4096
_SMALL, _PROBE = (
    0.5,
    192,
)  # megapixels that are not worth timing the network for, and the side of the image that times it
#: What each command costs, in calls of the full network: by default, and with --fast.
_CALLS = {"denoise": (1.2, 0.2), "deblur": (7.0, 1.8), "upscale": (5.0, 0.9)}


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
        options["fast"], self.has_forecast = arguments.fast, False
        self.blurs = Blurs(arguments, kernel)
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

    def expected_seconds(self, header: Header) -> float:
        """A guess of a file's time, from the denoiser's pace here. The dropout method's bar gives its own."""
        pages, channels, height, width = header.shape
        pictures = pages * (1 if header.colour and channels - header.alpha == 3 else channels - header.alpha)
        megapixels = pictures * height * width * self.arguments.factor**2 / 1e6
        if self.arguments.method == "dropout" or megapixels < _SMALL:
            return 0.0
        return megapixels * self._pace * _CALLS[self.arguments.command][self.arguments.fast]

    @cached_property
    def _pace(self) -> float:
        """Seconds for one call of the full network on a megapixel."""
        options = self.function.keywords
        own = options.get("networks") or Networks()
        role: Role = "photo" if self.arguments.command == "denoise" else "restoration"
        chosen: dict[str, Any] = {role: options["weights"]} if "weights" in options else {}
        network = replace(own, precision=options["precision"], **chosen).get(role, options["device"])
        probe = torch.rand(1, 3, _PROBE, _PROBE, device=options["device"])
        with torch.no_grad():
            return min(timeit.repeat(lambda: network(probe).sum().item(), number=1, repeat=2)) / (_PROBE**2 / 1e6)

    def restore(self, job: Job) -> dict[str, Any]:
        """Write the job's outputs, the main one last, and return what was found."""
        pixels, header = read_image(job.source)
        y, reports = torch.from_numpy(pixels), list[restore.Report]()
        colours = slice(0, y.shape[1] - header.alpha)
        nodata = header.nodata if self.arguments.nodata is None else self.arguments.nodata
        of_file: dict[str, Any] = {"alpha": header.alpha, "colour": header.colour, "nodata": nodata}
        stack = None if self.blurs.estimated else Stack.of(header, self.arguments.axes)
        if (given := self.blurs.of(header, stack)) is not None:
            of_file["kernel"] = given
        origin = _origin(given) if isinstance(given, Tensor) and self.arguments.factor > 1 else None

        def as_pages(t: Tensor) -> np.ndarray:
            return stack.pages(t.numpy()) if stack else t.numpy()

        problems = torch.from_numpy(stack.volumes(pixels)) if stack else y
        solved = self.function(problems, value_range=self.arguments.range or "auto", report=reports.append, **of_file)
        x = torch.from_numpy(as_pages(solved))
        by_page = [reports[n] for n in stack.owners()] if stack else reports
        shown = stack.depth // 2 * stack.after if stack else 0  # the first volume's middle plane
        span = (reports[0].channels or reports)[0].value_range if colours.stop != 3 else reports[0].value_range

        estimated = reports[0].blur is not None
        kernels = given if isinstance(given, Tensor) else stacked([report.kernel for report in reports])
        kernels = kernels[0].transpose(0, 1) if kernels.ndim == 5 else kernels
        inset = (
            reports[0].kernel if estimated and reports[0].kernel is not None and reports[0].kernel.numel() > 1 else None
        )

        outputs: list[tuple[Path | None, Any]] = [
            (
                job.beside(COMPARE),
                lambda: (_side_by_side(y[shown, None, colours], x[shown, None, colours], span, inset), None),
            ),
            (job.beside(KERNEL), lambda: (kernels.float().numpy(), None)),
            (
                job.beside(UNCERTAINTY),
                lambda: (as_pages(torch.cat([r.uncertainty for r in reports if r.uncertainty is not None])), None),
            ),
            (job.target, lambda: (x.numpy(), header, origin)),
        ]
        for path, contents in outputs:
            if path and not (self.arguments.skip_existing and path.exists()):
                write_image(path, *contents())
        lows, highs = zip(*(report.value_range for report in reports), strict=True)
        found = {"kernel": [_describe_kernel(report) for report in reports]} if estimated else {}
        return found | {
            "sigma": [report.sigma for report in by_page],
            "noise": [[_describe(part) for part in report.channels or [report]] for report in reports],
            "outliers": [report.outliers for report in reports],
            "iterations": [report.iterations for report in by_page],
            "range": [min(lows), max(highs)],
        }


def _describe(report: restore.Report) -> dict[str, Any]:
    noise = report.noise
    if isinstance(noise, PhotonNoise):
        return {"kind": "photon", "sigma": report.sigma, "gain": noise.gain.item(), "intercept": noise.intercept.item()}
    return {"kind": "even", "sigma": report.sigma}


def _describe_kernel(report: restore.Report) -> dict[str, Any]:
    height, width = (1, 1) if report.kernel is None else report.kernel.shape[-2:]
    return {"kind": report.blur or "sharp", "height": height, "width": width}


def _origin(kernel: Tensor) -> tuple[float, float]:
    """The row and column of an enlarged image on which its source's first pixel is centred, given the blur."""
    weights = kernel.double().mean((0, 1))
    row, column = (
        len(taps) // 2 - float(taps @ torch.arange(len(taps)).double()) for taps in (weights.sum(1), weights.sum(0))
    )
    return round(row, 4), round(column, 4)  # what float32 weights can tell


def _side_by_side(before: Tensor, after: Tensor, span: tuple[float, float], kernel: Tensor | None) -> np.ndarray:
    """Both images at one size, in 8 bits, with an estimated kernel enlarged in the first one's corner."""
    shrink = max(1.0, max(after.shape[-2:]) / _COMPARE_SIDE)
    size, halves = [max(1, round(side / shrink)) for side in after.shape[-2:]], []
    for image in (before, after):
        shown = (image if image.shape[1] == 3 else image[:, :1]).double().sub(span[0]).div(span[1] - span[0])
        shown = shown.nan_to_num(0).clamp(0, 1).float()
        shown = F.interpolate(shown, size, mode="bicubic", antialias=True)
        halves.append(shown.mul_(255).clamp_(0, 255).round_().byte())
    if kernel is not None:
        zoom = max(1, min(size) // (5 * max(kernel.shape)))
        inset = F.interpolate(255 * (kernel / kernel.max()).sqrt(), scale_factor=zoom)[..., : size[0], : size[1]]
        halves[0][..., : inset.shape[-2], : inset.shape[-1]] = inset.byte()
    return torch.cat(halves, -1).numpy()
