"""The tables of restoration quality."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import deepinv as dinv
import torch
from scipy.stats import spearmanr
from torch import Tensor

from ..optim import CurvPnP, DropoutDeconvolution
from ..physics import Blur
from ..physics.convolution import Convolution
from ..restore import deblur, denoise
from . import blind, operators, peers, photons, shortcuts, volumes
from .protocols import Case, scores, stored
from .published import published
from .setup import Figures, Setup
from .table import Row, Table, environment
from .tradeoff import tradeoff

_FRAME = 400  # pixels a side, in the table of borders


def quality_table(name: str, setup: Setup) -> Table:
    """Measure one of :data:`TABLES`."""
    if name not in TABLES:
        raise ValueError(f"There is no table {name!r}: choose from speed, {', '.join(TABLES)}.")
    summary, make = TABLES[name]
    with torch.no_grad():
        rows = list(make(setup))
    if not rows:
        raise ValueError(f"No row of {name} has {setup.rows!r} in its name.")
    return Table(
        rows,
        f"{summary} Means over {setup.name} ({len(setup.images)} images). {environment(torch.device(setup.device))}",
    )


def _row(setup: Setup, name: str, figures: Figures) -> Row:
    row: Row = {setup.name: name} | {key: f"{v:.4f}" if key == "SSIM" else v for key, v in figures.items()}
    return row | ({"published": known} if (known := published(setup.name, name)) else {})


def _standard(cases: list[Case], setup: Setup) -> Iterator[Row]:
    gaussian, model = setup.network("gaussian"), CurvPnP(setup.network("restoration"))

    def measure(case: Case, x: Tensor, y: Tensor, physics: Any) -> Figures:
        solution = model.solve(y, physics) if case.kernel else None
        ours = scores(solution.image if solution else gaussian(y), x, case.border)
        figures = {"PSNR": ours["psnr"], "SSIM": ours["ssim"], "PSNR of Y": ours["y"]}
        figures |= {"calls": solution.iterations.item()} if solution else {}
        if (peer := setup.peer) is not None and x.shape[1] == 3:
            sigma, run = case.noise / 255, partial(peers.dpir, peer, y, physics)
            others = {"DPIR": run(sigma), "DPIR+": run()} if case.kernel else {"DRUNet": peer(y, sigma)}
            figures |= {name: scores(result, x, case.border)["psnr"] for name, result in others.items()}
        return figures

    for case in cases:
        if setup.rows in case.name:
            yield _row(setup, case.name, setup.mean(case, partial(measure, case)))


def _schedules(setup: Setup) -> Iterator[Row]:
    gaussian, restoration = setup.network("gaussian"), setup.network("restoration")

    def measure(case: Case, x: Tensor, y: Tensor, physics: Any) -> Figures:
        sigma = case.noise / 255
        results = {
            "default": CurvPnP(restoration)(y, physics),
            "told the level": CurvPnP(restoration)(y, physics, sigma=sigma),
            "told 20% low": CurvPnP(restoration)(y, physics, sigma=0.8 * sigma),
            "annealed": CurvPnP(gaussian)(y, physics),
            "paper": CurvPnP(gaussian, "paper")(y, physics),
            "paper, PSNR rule": CurvPnP(gaussian, "paper")(y, physics, stop_on=x),
            "DPIR's": peers.dpir(gaussian, y, physics, sigma),
            "DPIR's, 20% low": peers.dpir(gaussian, y, physics, 0.8 * sigma),
            "DPIR+": peers.dpir(gaussian, y, physics),
        }
        return {name: scores(result, x)["psnr"] for name, result in results.items()}

    for case in (Case(7.65, "levin_4"), Case(2.55, "levin_2")):
        if setup.rows in case.name:
            yield {setup.name: case.name} | setup.mean(case, partial(measure, case))


def _noise_estimates(setup: Setup) -> Iterator[Row]:
    estimators = {name: setup.network(name).estimate_noise for name in ("gaussian", "photo")}
    estimators["patch covariance"] = dinv.models.PatchCovarianceNoiseEstimator()
    for case in (Case(noise) for noise in (2, 5, 10, 20, 30, 40, 50)):
        if setup.rows in case.name:
            figures = setup.mean(
                case, lambda x, y, _: {name: 255 * read(y).item() for name, read in estimators.items()}
            )
            yield {setup.name: case.name} | figures


def _parameter_map(setup: Setup) -> Iterator[Row]:
    network = setup.network("gaussian")

    def measure(lam: float, x: Tensor, y: Tensor, physics: Any) -> Figures:
        models = {f"rho {rho:g}": CurvPnP(network, "paper", lam=lam, rho=rho) for rho in (0.5, 1, 2, 4, 8)}
        return {name: scores(model(y, physics, stop_on=x), x)["psnr"] for name, model in models.items()}

    for lam in (2.0**power for power in range(-5, 6, 2)):
        if setup.rows in (name := f"lambda {lam:g}"):
            yield {setup.name: name} | setup.mean(Case(8, "levin_1"), partial(measure, lam))


def _convergence(setup: Setup) -> Iterator[Row]:
    gaussian, restoration = setup.network("gaussian"), setup.network("restoration")
    models = {
        "learned": CurvPnP(restoration, max_iter=15, tol=0),
        "annealed": CurvPnP(gaussian),
        "paper": CurvPnP(gaussian, "paper"),
    }

    def measure(model: CurvPnP, x: Tensor, y: Tensor, physics: Any) -> Figures:
        trace = model(y, physics, x_gt=x, compute_metrics=True)[1]["psnr"][0]
        return {str(k): trace[k] for k in (1, 2, 3, 4, 6, 8, 12, 15) if k < len(trace)}

    for name, model in models.items():
        if setup.rows in name:
            yield {setup.name: name} | setup.mean(Case(8, "levin_1"), partial(measure, model))


def _real_noise(setup: Setup) -> Iterator[Row]:
    pairs = zip(setup.each(setup.images), setup.captures(), strict=True)
    figures = (
        {"input": scores(y, x)["psnr"], "PSNR": scores(denoise(y, **setup.hardware), x)["psnr"]} for x, y in pairs
    )
    yield _row(setup, "real noise", setup.average(figures))


def _borders(setup: Setup) -> Iterator[Row]:
    case, model = Case(7.65, "levin_4"), CurvPnP(setup.network("restoration"))
    kernel = case.filter(setup.kernels).to(setup.device)
    width, view = kernel.shape[-1], _FRAME + kernel.shape[-1] - 1
    for name, x in setup.image_rows():
        top, left = (max(0, side - view) // 2 for side in x.shape[-2:])
        scene = x[..., top : top + view, left : left + view]
        camera, periodic = Convolution(kernel, scene.shape[-2:], padding="valid"), Blur(kernel, "circular")
        x = camera.frame(scene)
        results = {
            "periodic": model(stored(case.noisy(periodic.A(x))), periodic),
            "open": deblur(stored(case.noisy(camera.forward(scene))), kernel, **setup.hardware),
        }
        found = {key: scores(result, x, width)["psnr"] for key, result in results.items()}
        yield {setup.name: name} | found | {"difference": found["open"] - found["periodic"]}


def _dropout(setup: Setup) -> Iterator[Row]:
    kernel, sigma = Case(0, "levin_1").filter(setup.kernels).to(setup.device), 0.03
    physics, border = Blur(kernel, use_fft=True, device=setup.device), kernel.shape[-1] // 2
    for name, x in setup.image_rows():
        torch.manual_seed(0)
        y = (blurred := physics.A(x)) + sigma * torch.randn_like(blurred)
        began = time.perf_counter()
        posterior = DropoutDeconvolution(show_progress_bar=setup.progress).solve(y, physics)
        seconds, operator = time.perf_counter() - began, Convolution.of(physics, y)
        candidates = {
            "dropout": [posterior.mean],
            "TV, tuned": peers.tv_candidates(y, operator, sigma),
            "CurvPnP": [CurvPnP(setup.network("restoration"))(y, physics)],
        }
        best = {
            key: max(scores(result, x, border)["psnr"] for result in results) for key, results in candidates.items()
        }
        ranked = (operator.frame(t).flatten().cpu() for t in (posterior.uncertainty, (posterior.mean - x).abs()))
        yield {setup.name: name} | best | {"Spearman": float(spearmanr(*ranked)[0]), "seconds": f"{seconds:.0f}"}


_BLIND = "PSNR in dB, noise on 0..255, the level never given to us."
_PERIODIC = f"{_BLIND} Periodic blur, CurvPnP() at its defaults."
_ALIGNED = "PSNR in dB under the best shift, with no kernel or size given."
_PHOTONS = "PSNR in dB, gaussian:1.5, open borders. Richardson-Lucy is stopped on the truth."
_BLURS = [Case(7.65, "levin_4"), Case(2.55, "levin_2"), Case(2.55, "usrnet_3")]
_USRNET = ((0, "usrnet_2", 2), (2.55, "usrnet_2", 3), (7.65, "usrnet_2", 3), (0, "usrnet_4", 4))
_PAPER_SR = ((8, "gaussian:0.7", 2), (16, "gaussian:0.7", 2))


def _cases(summary: str, cases: Iterable[Case]) -> tuple[str, Callable[[Setup], Iterator[Row]]]:
    return summary, partial(_standard, list(cases))


#: Each table's description, and what measures it.
TABLES: dict[str, tuple[str, Callable[[Setup], Iterator[Row]]]] = {
    "denoise": _cases(f"White noise. {_BLIND}", map(Case, (15, 25, 50))),
    "deblur": _cases(_PERIODIC, _BLURS),
    "upscale": _cases(f"USRNet's protocol. {_PERIODIC}", (Case(n, k, f, f * f) for n, k, f in _USRNET)),
    "paper-1": _cases(f"The paper's Table 1. {_BLIND}", (Case(noise, grey=True) for noise in (20, 35, 50))),
    "paper-2": _cases(f"The paper's Table 2. {_BLIND}", map(Case, (20, 35, 50))),
    "paper-4": _cases(f"The paper's Table 4. {_PERIODIC}", (Case(n, f"levin_{k}") for k in (1, 4) for n in (4, 8))),
    "paper-6": _cases(f"The paper's Table 6. {_PERIODIC}", (Case(n, k, f, f) for n, k, f in _PAPER_SR)),
    "schedules": ("PSNR in dB. The first three use the restoration weights, the rest the gaussian ones.", _schedules),
    "noise-estimates": ("The paper's Fig. 8: the level that each estimator reads, on 0..255.", _noise_estimates),
    "parameter-map": ("The paper's Fig. 5: PSNR in dB of its loop and PSNR rule, levin_1, noise 8.", _parameter_map),
    "convergence": ("The paper's Fig. 11: PSNR in dB by iteration, unclipped, levin_1, noise 8.", _convergence),
    "real-noise": ("Camera noise: PSNR in dB of denoise() at its defaults.", _real_noise),
    "tradeoff": ("PSNR in dB at noise 25, and seconds at 512 px; the peers are tuned.", tradeoff),
    "shortcuts": (shortcuts.SUMMARY, partial(shortcuts.shortcuts, _BLURS)),
    "blind-levin": (f"{_ALIGNED} Levin's captures.", blind.levin),
    "blind-shake": (f"{_ALIGNED} The middle 640 px, open borders, 1% noise.", blind.shaken),
    "blind-mild": (f"{_ALIGNED} The middle 384 px, open borders, JPEG at quality 92.", blind.mild),
    "blind-sharp": ("PSNR in dB of deblur() with no kernel against denoise(), on sharp pictures.", blind.sharp),
    "microscopy": ("Fluorescence frames: PSNR in dB of denoise() against the mean of many.", photons.microscopy),
    "photon-deblur": (f"{_PHOTONS} 256 px views in grey.", photons.photon_deblur),
    "photon-points": (
        f"{_PHOTONS} 3,000 to 30,000 photons each on a ground of 20; the images are not used.",
        photons.photon_points,
    ),
    "photon-dropout": (f"{_PHOTONS} 108 px views at 200 photons.", photons.photon_dropout),
    "photon-physics": ("PSNR in dB on 256 px views in grey: periodic gaussian:1.5, and x2.", photons.photon_physics),
    "operators": (operators.SUMMARY, operators.operators),
    "volumes": (volumes.SUMMARY, volumes.volumes),
    "borders": ("PSNR in dB of deblur() on a 400 px view, a kernel's width in; levin_4, noise 7.65.", _borders),
    "dropout": ("PSNR in dB, levin_1, valid blur, noise 3%.", _dropout),
}
