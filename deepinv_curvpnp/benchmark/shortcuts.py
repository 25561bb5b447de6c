"""The table of what each saving of time costs in quality."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from ..models import CUNet
from ..optim import CurvPnP
from ..physics.convolution import Convolution
from ..restore import deblur
from .protocols import Case, scores, stored
from .setup import Figures, Setup
from .table import Row

SUMMARY = (
    "PSNR in dB. The first three are CurvPnP in float32 on periodic blur: with the plain engine and no early stop, "
    "then with the fast engine, then at its defaults. The last two are deblur() with open borders."
)


def shortcuts(cases: list[Case], setup: Setup) -> Iterator[Row]:
    """A row for each blur, with the columns that :data:`SUMMARY` describes."""
    plain, quick = (CUNet("restoration", engine=engine, device=setup.device) for engine in ("plain", "auto"))
    models = {"plain": CurvPnP(plain, tol=0), "engine": CurvPnP(quick, tol=0), "early stop": CurvPnP(quick)}

    def measure(case: Case, x: Tensor, y: Tensor, physics: Any) -> Figures:
        figures = {name: scores(model(y, physics), x)["psnr"] for name, model in models.items()}
        camera = Convolution(physics.filter, x.shape[-2:], padding="valid")
        restore = partial(deblur, stored(case.noisy(camera.forward(x))), physics.filter, **setup.hardware)
        results = {"deblur": restore(), "deblur, fast": restore(fast=True)}
        return figures | {name: scores(result, camera.frame(x))["psnr"] for name, result in results.items()}

    for case in cases:
        if setup.rows in case.name:
            yield {setup.name: case.name} | setup.mean(case, partial(measure, case))
