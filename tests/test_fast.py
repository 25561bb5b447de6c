"""The estimators alone, and the command's forecast."""

import numpy as np
import pytest
from PIL import Image

from deepinv_curvpnp import deblur, denoise, upscale
from deepinv_curvpnp.cli import worker
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.models import Networks
from deepinv_curvpnp.physics import Blur, Downsampling

from .helpers import noisy, psnr, sample, shake


@pytest.mark.parametrize("task", ["denoise", "deblur", "upscale"])
def test_fast_costs_little_and_never_runs_the_full_network(task, monkeypatch):
    x = sample(72)
    call, y, truth = {
        "denoise": (denoise, noisy(x, 20), x),
        "deblur": (lambda y, **o: deblur(y, shake(), **o), noisy(Blur(shake()).A(x), 5), x[..., 4:-4, 4:-4]),
        "upscale": (lambda y, **o: upscale(y, 2, **o), noisy(Downsampling(filter="pillow", factor=2).A(x), 5), x),
    }[task]
    full = psnr(call(y), truth)
    for role in ("gaussian", "photo", "restoration"):
        monkeypatch.setattr(Networks().get(role, x.device).denoiser, "forward", None)
    assert full - 1.6 < psnr(call(y, fast=True), truth) < full


def test_fast_tiles_agree_with_the_whole_and_strength_is_a_dial():
    y = noisy(sample(64, 170), 20)
    whole = denoise(y, fast=True)
    assert psnr(denoise(y, fast=True, tile=88), whole) > 48
    assert psnr(denoise(y, fast=True, strength=0.5), y) > psnr(whole, y) + 3


@pytest.mark.parametrize(("pace", "said", "advice"), [(1, False, False), (3e4, True, False), (1e6, True, True)])
def test_a_long_run_is_forecast_and_names_fast(tmp_path, capsys, monkeypatch, pace, said, advice):
    monkeypatch.setattr(worker, "_SMALL", 0)
    monkeypatch.setattr(worker.Worker, "_pace", pace)
    Image.fromarray(np.full((32, 32), 99, "uint8")).save(tmp_path / "in.png")
    assert main(["denoise", str(tmp_path / "in.png"), "-o", str(tmp_path / "out.png")]) == 0
    line = capsys.readouterr().err
    assert ("about" in line, "--fast" in line) == (said, advice)
