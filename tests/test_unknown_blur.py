"""Deblurring with no kernel."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from skimage import data

from deepinv_curvpnp import deblur, denoise, estimate_kernel
from deepinv_curvpnp.benchmark.protocols import aligned_psnr
from deepinv_curvpnp.blur import estimate
from deepinv_curvpnp.blur.canvas import Canvas
from deepinv_curvpnp.blur.distance import kernel_error
from deepinv_curvpnp.blur.families import moments
from deepinv_curvpnp.blur.softness import thinned
from deepinv_curvpnp.blur.spectrum import Spectrum
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.files.kernels import read_kernel
from deepinv_curvpnp.physics import Blur, named_kernel
from deepinv_curvpnp.physics.convolution import Convolution

from .helpers import jpeg, noisy, psnr, sample, shake


def captured(kernel, side=176, level=1.5):
    scene = sample(side)
    camera = Convolution(kernel, scene.shape[-2:], padding="valid")
    return noisy(camera.forward(scene), level), camera.frame(scene)


def found(y, **options):
    reports = []
    estimate_kernel(y, fast=True, report=reports.append, **options)
    return reports[0]


def test_a_shake_is_found_and_the_result_lines_up():
    (y, x), reports = captured(shake()), []
    result = deblur(y, report=reports.append)
    assert reports[0].blur == "free-form" and reports[0].kernel.sum() == pytest.approx(1)
    assert aligned_psnr(result, x, 10) > max(aligned_psnr(y, x, 10) + 6, psnr(deblur(y, shake()), x) - 4)
    again, inside = Blur(reports[0].kernel, "replicate").A(result), (..., slice(10, -10), slice(10, -10))
    assert psnr(again[inside], y[inside]) > 38
    assert ndimage.center_of_mass(reports[0].kernel[0, 0].numpy()) == pytest.approx(
        [n // 2 for n in reports[0].kernel.shape[2:]], abs=0.5
    )


@pytest.mark.parametrize(
    ("family", "size", "tolerance"), [("disk", 3, 0.04), ("disk", 5.5, 0.04), ("gaussian", 2, 0.12)]
)
def test_mild_blur_is_fitted_in_a_jpeg(family, size, tolerance):
    y = jpeg(captured(named_kernel(f"{family}:{size}"), level=0)[0])
    for report in (found(y), found(y, family=family)):
        kind, fitted = report.blur.split(":")
        assert kind == family and float(fitted) == pytest.approx(size, rel=tolerance)


def test_a_shake_that_rests_at_one_end_is_not_taken_for_sharp():
    kernel = named_kernel("motion:13,20").clone()
    kernel[..., : kernel.shape[-1] // 2 - 3] *= 5
    y, x = captured(kernel / kernel.sum(), side=256, level=3)
    assert aligned_psnr(deblur(y, fast=True), x, 10) > aligned_psnr(y, x, 10) + 3


def test_a_long_curved_shake_is_found():
    kernel, along = torch.zeros(61, 61), torch.linspace(-1, 1, 400)
    kernel.index_put_(((30 + 18 * (3 * along).sin()).long(), (30 + 28 * along).long()), 1.5 + along, accumulate=True)
    kernel = torch.from_numpy(ndimage.gaussian_filter(kernel / kernel.sum(), 0.6))
    scene = torch.from_numpy(data.camera())[None, None] / 255
    y = noisy(Convolution(kernel[None, None], (512, 512), padding="valid").forward(scene), 2.55)
    assert kernel_error(found(y).kernel[0, 0], kernel)[0] < 0.4


def test_a_lens_is_thinned_out_of_a_shake_but_a_thin_trace_stays():
    trace = torch.zeros(9, 15)
    trace[4, 3:12] = 1 / 9
    soft = torch.from_numpy(ndimage.gaussian_filter(trace, 0.5))
    assert kernel_error(thinned(soft), trace)[0] < kernel_error(soft, trace)[0] / 4
    assert kernel_error(thinned(trace), trace)[0] < 0.02 and thinned(soft).sum() == pytest.approx(1)


def test_a_periodic_scene_does_not_support_a_comb():
    y = noisy(0.7 * sample(192)[:, :1] + 0.3 * (torch.arange(192)[:, None] % 8 < 3), 1.5)[0, 0]
    comb = torch.zeros(65, 1)
    comb[::8] = 1 / 9
    assert Spectrum(Canvas(y, y < 2, 52)).support(comb) < 0


def test_a_straight_motion_is_fitted():
    length, angle = found(captured(named_kernel("motion:11,30"))[0], family="motion").blur[7:].split(",")
    assert (float(length), float(angle)) == pytest.approx((11, 30), rel=0.08)


def test_a_sharp_picture_is_only_denoised():
    y, reports = noisy(sample(128), 5), []
    assert deblur(y, report=reports.append).equal(denoise(y))
    assert reports[0].blur == "sharp" and reports[0].kernel.tolist() == [[[[1.0]]]]
    for plain in (torch.zeros(1, 1, 64, 64), torch.rand(1, 1, 64, 64), sample(20)):
        assert estimate_kernel(plain).numel() == 1


@pytest.mark.parametrize("ground", ["disk:4", "gaussian:2"])
def test_a_sharp_subject_on_a_soft_ground_is_left_alone(ground):
    y, x = captured(named_kernel(ground))
    y[..., 10:90, :70] = noisy(x, 1.5)[..., 10:90, :70]
    assert found(y).kernel.numel() == 1


def test_each_page_has_its_own_kernel_and_channels_share_one():
    y = captured(named_kernel("disk:3"))[0][:, :2]
    kernels = estimate_kernel(torch.cat([y, noisy(sample(170), 1.5)[:, :2]]), "disk")
    assert kernels.shape == (2, 1, 7, 7) and kernels[1, 0, 3, 3] == 1
    assert moments(kernels[0, 0])[0] == pytest.approx(1.5, rel=0.1)


def test_a_large_picture_is_searched_on_a_reduced_copy(monkeypatch):
    for name, value in {"_PART": 300, "_PREVIEW": 256**2, "_LARGEST": 31, "_FRAME": 55}.items():
        monkeypatch.setattr(estimate, name, value)
    y = noisy(Blur(named_kernel("motion:39,30"), use_fft=True).A(torch.from_numpy(data.camera())[None, None] / 255), 1)
    major, _, angle = moments(found(y).kernel[0, 0])
    assert major == pytest.approx(39 / 12**0.5, rel=0.2) and angle == pytest.approx(30, abs=6)


def test_the_dropout_method_and_an_unknown_family_are_refused():
    with pytest.raises(ValueError, match="needs the kernel"):
        deblur(sample(16), method="dropout")
    with pytest.raises(ValueError, match="family"):
        estimate_kernel(sample(16), "box")


def test_the_command_shows_and_saves_the_kernel(tmp_path, capsys):
    y = captured(named_kernel("disk:3"), 128)[0]
    Image.fromarray((255 * y[0]).round().byte().permute(1, 2, 0).numpy()).save(tmp_path / "in.png")
    words = ["deblur", str(tmp_path / "in.png"), "--fast", "-o"]
    assert main([*words, str(tmp_path / "a.png"), "--save-kernel", "--compare", "--json"]) == 0
    (kernel,) = json.loads(capsys.readouterr().out)["kernel"]
    assert kernel["kind"].startswith("disk:") and read_kernel(tmp_path / "a.kernel.tif").shape == (7, 7)
    assert np.array(Image.open(tmp_path / "a.compare.png"))[10, 10].tolist() == [255] * 3
    assert main([*words, str(tmp_path / "b.png"), "--kernel", str(tmp_path / "a.kernel.tif")]) == 0
    assert main([*words, str(tmp_path / "c.png"), "--kernel", "disk"]) == 0
    assert "blur disk:" in capsys.readouterr().out
    first, *others = (np.array(Image.open(tmp_path / f"{name}.png")).astype(int) for name in "abc")
    assert all(abs(first - other).mean() < 1 for other in others)
