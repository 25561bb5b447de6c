"""What microscopes and telescopes bring: photon noise, any range, outliers, no-data and signed values."""

import json

import deepinv as dinv
import numpy as np
import pytest
import tifffile
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from deepinv_curvpnp import BlindHQS, CurvPnP, DropoutDeconvolution, deblur, denoise, upscale
from deepinv_curvpnp.benchmark.peers import best_richardson_lucy
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.noise import PhotonNoise
from deepinv_curvpnp.optim.data_steps import windowed
from deepinv_curvpnp.physics import Blur, Downsampling, named_kernel
from deepinv_curvpnp.physics.convolution import Convolution
from deepinv_curvpnp.physics.filters import gaussian_filter

from .helpers import blurred, cell, noisy, psnr, sample, stars

AUTO = {"value_range": "auto"}
KERNEL = named_kernel("gaussian:1.5")
TASKS = {
    "denoise": lambda y, **o: denoise(y, **AUTO | o),
    "deblur": lambda y, **o: deblur(y, KERNEL, **AUTO | o),
    "upscale": lambda y, **o: upscale(y, 2, **AUTO | o),
}


def captured(scene):
    """The counts of a camera, the truth under them, and Richardson-Lucy's best."""
    camera = Convolution(KERNEL, scene.shape[-2:], padding="valid")
    y, x = torch.poisson(camera.forward(scene).relu()), camera.frame(scene)
    return y, x, best_richardson_lucy(y, camera, x)


@pytest.mark.parametrize("photons", [0.3, 2, 30])
def test_denoising_keeps_the_light_and_beats_any_gaussian_filter(photons):
    x, reports = photons * cell(), []
    y = torch.poisson(x)
    result = denoise(y, report=reports.append, **AUTO)
    assert result.sum() == pytest.approx(y.sum().item(), rel=0.01) and result.min() > -0.02 * photons
    assert psnr(result, x) > max(psnr(gaussian_filter(y, std, 16), x) for std in (1, 1.5, 2, 3, 4, 6)) - 0.3
    sigma, iterations, uncertainty = reports[0]
    assert sigma == pytest.approx(y.mean().sqrt().item(), rel=0.1) and (iterations, uncertainty) == (1, None)
    assert reports[0].noise.gain == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize(("scene", "photons"), [("cell", 20), ("cell", 1000), ("photo", 200)])
def test_deblurring_keeps_the_light_and_beats_richardson_lucy(scene, photons):
    y, x, rival = captured(photons * (cell(108) if scene == "cell" else sample(108)[:, :1]))
    result = deblur(y, KERNEL, **AUTO)
    assert psnr(result, x) > psnr(rival, x) and result.sum() == pytest.approx(x.sum().item(), rel=0.01)


def test_a_bright_star_erases_no_faint_one():
    scene, (rows, columns) = stars(brightest=2e6)
    y, x, _ = captured(F.pad(scene, [6] * 4, value=20))
    reports = []
    result = deblur(y, KERNEL, report=reports.append, **AUTO)
    wide, narrow, true = (
        side**2 * F.avg_pool2d(t - 20, side, 1, side // 2)[0, 0, rows, columns]
        for t, side in ((result, 11), (result, 3), (x, 3))
    )
    assert (wide / true - 1).abs().max() < 0.1 and (narrow / true).min() > 0.65 and reports[0].outliers == 0


def test_faint_stars_under_even_noise_survive_a_bright_one():
    scene, (rows, columns) = stars(brightest=2e6)
    y = blurred(scene, 1.5) + 5 * torch.randn_like(scene)
    for result in (denoise(y, **AUTO), deblur(y, KERNEL, **AUTO)):
        ours, true = (F.avg_pool2d(t - 20, 11, 1, 5)[0, 0, rows, columns] for t in (result, scene))
        assert (ours / true - 1).abs().median() < 0.05


@pytest.mark.parametrize("task", TASKS)
def test_nothing_comes_back_below_a_given_offset(task):
    y = PhotonNoise(2.0, 4.0, 100.0)(100 + 60 * blurred((cell(96) - 0.5).relu(), 1.5))
    for known in ({"gain": 2.0, "offset": 100.0}, {"noise": PhotonNoise(2.0, 4.0, 100.0)}, {"offset": 100.0}):
        result = TASKS[task](y, **known)
        assert y.min() < 95 and result.min() > 100 - 1e-3
        assert (result - 100).mean() == pytest.approx((y - 100).mean().item(), rel=0.05)


def test_enlarging_beats_denoising_and_bicubic():
    x = 100 * sample(104)[:, :1]
    y, x = torch.poisson(Downsampling(filter="pillow", factor=2, padding="valid").A(x).relu()), x[..., 4:-4, 4:-4]
    rival = F.interpolate(denoise(y, **AUTO), scale_factor=2, mode="bicubic")
    assert psnr(upscale(y, 2, **AUTO), x) > psnr(rival, x)


def test_the_loop_finds_photon_noise_or_takes_it_as_deepinv_states_it(restoration):
    x, physics, noise = sample(64)[:, :1] ** 2, Blur(KERNEL, "circular"), dinv.physics.PoissonNoise(0.02)
    y, model = noise(physics.A(x)), CurvPnP(restoration, max_iter=4)
    even = physics.A(x) + (y - physics.A(x)).std() * torch.randn_like(y)
    blind, given = model.solve(y, physics), model(y, physics, noise=noise)
    assert psnr(blind.image, x) > max(psnr(model(even, physics), x) - 0.5, psnr(given, x) - 0.3)
    assert blind.sigma_s.item() == pytest.approx((y - physics.A(x)).std().item(), rel=0.1)
    fidelity, prior = dinv.optim.PoissonLikelihood(0.02), dinv.optim.PnP(restoration)
    torch.testing.assert_close(
        dinv.optim.optim_builder(BlindHQS(), 4, prior=prior, data_fidelity=fidelity)(y, physics), given
    )
    mixed = model(torch.cat([y, even]), physics)
    assert psnr(mixed[:1], blind.image) > 50 and psnr(mixed[1:], model(even, physics)) > 50


def test_photon_noise_through_a_mask(restoration):
    x, noise = sample(48), dinv.physics.PoissonNoise(0.01)
    physics = dinv.physics.Inpainting((3, 48, 48), 0.6, noise_model=noise)
    y, model = physics(x), CurvPnP(restoration)
    assert psnr(model(y, physics, noise=noise), x) > psnr(model(y, physics, sigma=0.07), x) - 0.3


def test_a_poisson_step_in_windows_equals_the_whole(monkeypatch):
    y, x, _ = captured(200 * cell(128))
    whole = deblur(y, KERNEL, **AUTO)
    for name, value in {"_LARGEST_WHOLE": 0, "_WINDOW": 60, "_CONTEXT": 4}.items():
        monkeypatch.setattr(windowed, name, value)
    assert psnr(deblur(y, KERNEL, **AUTO), x) == pytest.approx(psnr(whole, x), abs=0.3)


def test_the_dropout_method_keeps_the_light_with_no_weights(monkeypatch):
    monkeypatch.setattr("deepinv_curvpnp.models.networks._on", None)
    (y, x, _), reports = captured(30 * cell(76)), []
    result = deblur(y, KERNEL, method=DropoutDeconvolution(steps=100), report=reports.append, **AUTO)
    assert result.sum() == pytest.approx(y.sum().item(), rel=0.02) and psnr(result, x) > psnr(y, x) + 3
    assert isinstance(reports[0].noise, PhotonNoise)


@settings(max_examples=8)
@given(
    st.sampled_from(["denoise", "deblur"]),
    st.booleans(),
    st.sampled_from(
        [(1, 0, torch.uint16), (7, -900, torch.int32), (1e-12, 5e-11, torch.float32), (1e9, -1e15, torch.float64)]
    ),
    st.integers(0, 3),
)
def test_units_outliers_and_other_pages_change_nothing(task, photons, units, outliers):
    torch.manual_seed(0)
    (scale, offset, dtype), x = units, 20 + 400 * blurred(cell(64), 1.5)
    y = (torch.poisson(x) if photons else x + 15 * torch.randn_like(x)).round().relu().double()
    expected, spotted, reports = TASKS[task](y, precision=None), y.clone(), []
    spotted[..., 30, 10 : 10 + 15 * outliers : 15] = 60000
    pages = scale * torch.cat([spotted, 100 * y]) + offset
    result = (TASKS[task](pages.to(dtype), precision=None, report=reports.append)[:1].double() - offset) / scale
    assert reports[0].outliers == outliers
    rounding = 0 if dtype.is_floating_point else 0.3
    assert (result - expected).square().mean().sqrt() < rounding + (1.0 if outliers else 0.05)


def test_channels_are_separate_problems_unless_they_are_colours():
    dim, reports = noisy(cell(48), 10), []
    y = torch.cat([1000 * noisy(cell(48).mT, 3), dim, dim], 1)
    assert denoise(y[:, :2], report=reports.append, **AUTO)[:, 1:].equal(denoise(dim, **AUTO))
    assert denoise(y, colour=False, **AUTO)[:, 2:].equal(denoise(dim, **AUTO))
    assert [part.sigma for part in reports[0].channels] == pytest.approx([3000 / 255, 10 / 255], rel=0.15)


@pytest.mark.parametrize("photons", [False, True])
def test_the_faint_half_of_a_high_range_picture_is_restored(photons):
    x, faint = (
        sample(64, 128)[:, :1] * torch.where(torch.arange(128) < 80, 1000, 60000),
        (..., slice(8, -8), slice(8, 64)),
    )
    y = torch.poisson(blurred(x, 1.5)) if photons else blurred(x, 1.5) + 8 * torch.randn_like(x)
    alone = deblur(y[..., :72], KERNEL, **AUTO)
    assert psnr(deblur(y, KERNEL, **AUTO)[faint], x[faint]) > max(
        psnr(y[faint], x[faint]) + 1.5, psnr(alone[faint], x[faint]) - 1.5
    )


def test_hot_pixels_can_be_kept():
    y = 100 + 200 * noisy(cell(48), 10)
    y[..., 20, 20] = 60000
    assert denoise(y, **AUTO).max() < 350 and denoise(y, keep_outliers=True, **AUTO).max() > 59000


@pytest.mark.parametrize(
    ("task", "fill"), [("denoise", torch.nan), ("deblur", -9999.0), ("upscale", -3.4e38), ("denoise", torch.inf)]
)
def test_no_data_is_left_out_and_comes_back(task, fill):
    y = 200 + 90 * noisy(blurred(cell(48), 1.5), 12)
    hole = (torch.arange(48)[:, None] + torch.arange(48) < 20).expand_as(y)
    result, whole = TASKS[task](y.masked_fill(hole, fill), nodata=fill if np.isfinite(fill) else None), TASKS[task](y)
    hole = F.interpolate(hole.float(), result.shape[-2:]).bool()
    torch.testing.assert_close(result[hole], torch.full_like(result[hole], fill), equal_nan=True, atol=0, rtol=0)
    assert psnr(result[~hole] / 90, whole[~hole] / 90) > 38


def test_a_blank_page_comes_back_blank():
    y = torch.cat([noisy(cell(32), 10), torch.full((1, 1, 32, 32), torch.nan)])
    result = deblur(y, KERNEL)
    assert result[1].isnan().all() and result[:1].equal(deblur(y[:1], KERNEL))


def test_a_starry_sky_is_not_a_bar():
    scene = torch.zeros(1, 1, 96, 96)
    scene[..., 70:, :], scene[..., 20, 20::25] = 0.4, 3
    y = blurred(F.pad(scene, (0, 0, 8, 8), mode="replicate"), 0.8)[..., 8:-8, :].relu().mul(255).round() / 255
    y[..., 66:70, :], y[..., 70:, :] = 0, 0.4
    assert deblur(y, "gaussian:0.8")[..., 20, 20] > 1.3 * y[..., 20, 20]


@pytest.mark.parametrize(("factor", "offset"), [(1, -0.6), (-1, 0), (5, 0), (2, -1), (1.3, 0), (255, 0)])
def test_the_network_takes_signed_and_bright_images(gaussian, photo, factor, offset):
    y = noisy(photo, 25)
    for sigma in (None, abs(factor) * 25 / 255):
        assert psnr((gaussian(factor * y + offset, sigma) - offset) / factor, photo) > psnr(gaussian(y), photo) - 0.2


def test_the_command_says_what_it_found(tmp_path, capsys):
    y = 3 * torch.poisson(100 * cell()) + 100
    y[..., 9, 9], y[..., :4, :4] = 65535, 7
    tifffile.imwrite(tmp_path / "in.tif", y[0, 0].numpy().astype("uint16"), extratags=[(42113, "s", 0, "7", True)])
    words = ["denoise", str(tmp_path / "in.tif"), "-o", str(tmp_path / "out.tif"), "--overwrite"]
    assert main(words) == 0
    line = capsys.readouterr().out
    assert "photon noise of gain" in line and "1 hot or dead pixel " in line
    assert (tifffile.imread(tmp_path / "out.tif")[:4, :4] == 7).all()
    assert main([*words, "--json", "--gain", "3", "--offset", "100", "--keep-outliers"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["noise"][0][0]["gain"] == pytest.approx(3) and found["outliers"] == [0]
    assert main([*words, "--gain", "3", "--sigma", "1"]) == 1
