"""Volumes, in Python and on the command line."""

import json

import deepinv as dinv
import numpy as np
import pytest
import tifffile
import torch

from deepinv_curvpnp import CurvPnP, deblur, denoise, estimate_noise_model, upscale
from deepinv_curvpnp.benchmark.peers import best_richardson_lucy
from deepinv_curvpnp.benchmark.volumes import specimen
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.files.kernels import read_kernel
from deepinv_curvpnp.optim.data_steps import OpenBoundaryStep, windowed
from deepinv_curvpnp.physics import Blur, microscope_kernel, named_kernel
from deepinv_curvpnp.physics.convolution import Convolution

from .helpers import noisy, psnr


def lopsided():
    kernel = torch.zeros(1, 1, 4, 3, 5)
    kernel[..., :3, 1, 2], kernel[..., 2, 1:, 2:] = 1.0, 0.6
    return kernel / kernel.sum()


@pytest.fixture(scope="module")
def stack():
    """The truth, its counts, and the camera."""
    camera = Convolution(lopsided(), (19, 34, 36), padding="valid")
    scene = 200 * specimen(camera.shape, seed=3)
    counts = torch.poisson(camera.forward(scene), generator=torch.Generator().manual_seed(0))
    return camera.frame(scene), counts, camera


@pytest.mark.parametrize("padding", ["valid", "circular"])
def test_the_operator_is_deepinvs_and_its_step_is_optimal(padding):
    physics, x, alpha = dinv.physics.Blur(lopsided(), padding), torch.rand(2, 2, 7, 8, 9), torch.tensor(0.05)
    y = physics.A(x)
    operator = Convolution.of(physics, y)
    torch.testing.assert_close(operator.forward(x), y)
    torch.testing.assert_close(operator.adjoint(y), physics.A_adjoint(y))
    solved = operator.solve(0 * x, y, alpha)
    assert (physics.A_adjoint(physics.A(solved) - y) + alpha * solved).abs().max() < 1e-4


def test_photon_noise_beats_richardson_lucy_and_keeps_the_light(stack):
    (x, y, camera), reports = stack, []
    result = deblur(y, lopsided()[0, 0], value_range="auto", report=reports.append)
    assert psnr(result, x) > psnr(best_richardson_lucy(y, camera, x), x) + 1
    assert (result.sum() / x.sum()).item() == pytest.approx(1, abs=0.02)
    assert len(reports) == 1 and reports[0].noise.gain.item() == pytest.approx(1, rel=0.2)


def test_even_noise_and_a_batch_in_the_loop():
    x, physics = specimen((12, 24, 24), seed=3).expand(2, -1, -1, -1, -1), Blur(lopsided(), "circular")
    y = physics.A(x) + torch.tensor([0.02, 0.05]).view(2, 1, 1, 1, 1) * torch.randn_like(x)
    solution = CurvPnP(max_iter=3).solve(y, physics)
    assert solution.sigma_s.tolist() == pytest.approx([0.02, 0.05], rel=0.2)
    assert all(psnr(solution.image[n], x[n]) > psnr(y[n], x[n]) + 4 for n in range(2))


def test_even_noise_with_open_borders(stack):
    x, camera = stack[0] / 200, stack[2]
    y = noisy(camera.forward(specimen(camera.shape, seed=3)), 8)
    assert psnr(deblur(y, lopsided()), x) > psnr(y, x) + 6


def test_a_step_in_windows_equals_the_whole(stack, monkeypatch):
    y, camera = stack[1] / 200, stack[2]
    step = OpenBoundaryStep(y, torch.tensor(0.02), camera, white=torch.zeros(1))
    whole = step(step.start(), torch.tensor(0.05), 0)
    for name, value in {"_LARGEST_VOLUME": 0, "_BLOCK": 12, "_BLOCK_CONTEXT": 6}.items():
        monkeypatch.setattr(windowed, name, value)
    assert psnr(step(step.start(), torch.tensor(0.05), 0), whole) > 55


def test_slices_share_one_range_and_noise_and_keep_their_holes(stack):
    x, y = (t[:, :, 4:12].clone() for t in stack[:2])
    assert estimate_noise_model(y).gain.item() == pytest.approx(1, rel=0.25)
    clean = stack[2].forward(200 * specimen(stack[2].shape, seed=3))[:, :, 4:12]
    assert psnr(denoise(y, value_range="auto"), clean) > psnr(y, clean) + 5
    y[0, 0, 1], y[0, 0, 2, :4, :4], y[0, 0, 3, 20, 20], reports = torch.nan, torch.nan, 60000, []
    options = {"value_range": "auto", "fast": True, "report": reports.append}
    assert upscale(y, 2, **options).isnan()[..., ::2, ::2].equal(y.isnan())
    for kernel in ("gaussian:1", microscope_kernel(1.1, 520, 0.1, 0.3, confocal=True)):
        result = deblur(y, kernel, **options)
        assert result.isnan().equal(y.isnan()) and result.nan_to_num().max() < 2 * x.max()
    assert [report.outliers for report in reports] == [1, 1, 1]


def test_only_five_axes_make_a_volume():
    y, kernels = noisy(torch.full((1, 3, 16, 16), 0.5), 5), torch.rand(3, 3, 3)
    assert deblur(y, kernels, fast=True).equal(deblur(y, kernels[None], fast=True))
    assert deblur(y[None], torch.rand(9, 3, 3), fast=True).shape == (1, 1, 3, 16, 16)  # the kernel is cut to fit
    for options, message in (({}, "only for pictures"), ({"kernel": kernels, "method": "dropout"}, "two axes")):
        with pytest.raises(ValueError, match=message):
            deblur(y[None], **options)


def test_microscope_kernels_follow_the_formulas():
    airy = named_kernel("airy:6")[0, 0]
    argument = 3.8317 * torch.arange(1, 9) / 6
    torch.testing.assert_close(
        airy[24, 25:33] / airy.max(), (2 * torch.special.bessel_j1(argument) / argument) ** 2, atol=0.01, rtol=0
    )
    kernel = microscope_kernel(0.4, 500, pixel=0.25, step=1.0)[0, 0]
    torch.testing.assert_close(kernel, kernel.flip(0, 1, 2), atol=1e-5, rtol=0)
    axis = kernel.flatten(1)[len(kernel) // 2 :, kernel[0].numel() // 2]
    assert axis[:9].argmin() == round(0.5 / (1 - (1 - 0.4**2) ** 0.5))
    with pytest.raises(ValueError, match="nanometres"):
        microscope_kernel(1.4, 0.52, 0.1)


def test_a_measured_stack_loses_its_offset(tmp_path):
    bead = microscope_kernel(1.2, 520, 0.06, 0.2, confocal=True)[0, 0].numpy()
    noise = np.random.default_rng(0).normal(100, 2, bead.shape)
    tifffile.imwrite(tmp_path / "bead.tif", (3000 * bead / bead.max() + noise).astype("uint16"))
    with pytest.warns(UserWarning, match="offset of (99|100)"):
        kernel = read_kernel(tmp_path / "bead.tif")[:, 0]
    assert abs(kernel / kernel.sum() - bead).sum() < 0.1


def test_the_command_line(stack, tmp_path, monkeypatch, capsys):
    def run(*words):
        status = main(["deblur", *words, "-o", "out.tif", "--overwrite", "--fast", "--json"])
        return tifffile.imread("out.tif") if status == 0 else capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    counts = stack[1][0, 0, 4:12].numpy().astype("uint16")
    volumes = np.stack([counts, 3 * counts[::-1]])
    tifffile.imwrite("psf.tif", lopsided()[0, 0].numpy(), photometric="minisblack")
    tifffile.imwrite("plain.tif", volumes.reshape(16, 32, 32), photometric="minisblack")
    described = {"axes": "ZCYX", "spacing": 0.3, "unit": "um"}
    tifffile.imwrite("zc.tif", volumes.swapaxes(0, 1), imagej=True, resolution=(8, 8), metadata=described)
    expected = deblur(torch.from_numpy(volumes)[:, None], lopsided(), fast=True)[:, 0].numpy()

    assert np.array_equal(run("zc.tif", "--kernel", "psf.tif").swapaxes(0, 1), expected)
    assert len(json.loads(capsys.readouterr().out)["sigma"]) == 8
    assert np.array_equal(run("plain.tif", "--kernel", "psf.tif", "--axes", "T2Z").reshape(volumes.shape), expected)
    assert "--axes Z" in run("plain.tif", "--kernel", "psf.tif")
    assert "16 pages" in run("plain.tif", "--kernel", "psf.tif", "--axes", "T3Z")
    assert "--voxel" in run("plain.tif", "--kernel", "confocal:1.2,520", "--axes", "Z")
    assert run("zc.tif", "--kernel", "confocal:1.2,520", "--save-kernel", "--compare").shape == (8, 2, 32, 32)
    optics = microscope_kernel(1.2, 520, 0.125, 0.3, confocal=True)
    assert tifffile.imread("out.kernel.tif") == pytest.approx(optics[0, 0].numpy())
