"""What people meet when they bring their own pictures."""

import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage
from torch.utils._python_dispatch import TorchDispatchMode

from deepinv_curvpnp import CurvPnP, deblur, denoise, upscale
from deepinv_curvpnp.capture.colour import linear_to_srgb, srgb_to_linear
from deepinv_curvpnp.capture.units import find_range
from deepinv_curvpnp.models.ranges import Range
from deepinv_curvpnp.physics import Blur, Downsampling, named_kernel

from .helpers import noisy, psnr, sample, shake

TASKS = {
    "denoise": denoise,
    "deblur": lambda y, **o: deblur(y, "disk:1", **o),
    "upscale": lambda y, **o: upscale(y, 2, **o),
}


def captured(x, kernel, level=2):
    """A blurred view of the middle of a scene, and that middle."""
    r = kernel.shape[-1] // 2
    return noisy(Blur(kernel).A(x), level), x[..., r:-r, r:-r]


@pytest.mark.parametrize("level", [5, 15, 40])
def test_the_level_is_found_and_reported(level):
    (y, x), reports = captured(sample(72), shake(), level), []
    blind = deblur(y, shake(), report=reports.append)
    assert reports[0].sigma * 255 == pytest.approx(level, rel=0.15)
    assert psnr(blind, x) > psnr(deblur(y, shake(), sigma=level / 255), x) - 0.3


def test_strength_is_a_dial_and_a_clean_photo_is_left_alone(photo):
    y = noisy(photo, 15)
    closeness = [psnr(denoise(y, strength=strength), y) for strength in (0.5, 1, 2)]
    assert closeness == sorted(closeness, reverse=True)
    assert denoise(y, sigma=0.1).equal(denoise(y, sigma=0.05, strength=2))
    assert psnr(denoise(photo), photo) > 45


def test_correlated_and_jpeg_noise(photo):
    grain = torch.from_numpy(ndimage.gaussian_filter(torch.randn_like(photo).numpy(), (0, 0, 1, 1)))
    file = io.BytesIO()
    Image.fromarray((255 * noisy(photo, 15)[0].clamp(0, 1)).byte().permute(1, 2, 0).numpy()).save(
        file, "JPEG", quality=75
    )
    compressed = torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)[None] / 255
    for y in (photo + 10 / 255 * grain / grain.std(), compressed):
        assert psnr(denoise(y), photo) > psnr(y, photo) + 2


def test_jpeg_grain_is_not_amplified():
    ramp, file = torch.linspace(0.3, 0.5, 64).expand(1, 3, 64, 64), io.BytesIO()
    Image.fromarray((255 * noisy(ramp, 4)[0]).round().byte().permute(1, 2, 0).numpy()).save(file, "JPEG", quality=75)
    y = torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)[None] / 255
    assert psnr(deblur(y, shake()), ramp) > psnr(y, ramp)


def test_a_jpeg_cropped_off_its_grid_is_restored_as_well():
    x, file = sample(136), io.BytesIO()
    y = noisy(Blur(shake(), "reflect").A(x), 3).clamp(0, 1)
    Image.fromarray((255 * y[0]).round().byte().permute(1, 2, 0).numpy()).save(file, "JPEG", quality=85)
    y = torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)[None] / 255
    assert psnr(denoise(y[..., 3:, 5:])[..., 13:, 11:], denoise(y)[..., 16:, 16:]) > 50
    whole, cut = deblur(y, shake(), fast=True)[..., 3:, 5:], deblur(y[..., 3:, 5:], shake(), fast=True)
    assert psnr(cut, x[..., 3:, 5:]) > psnr(whole, x[..., 3:, 5:]) - 0.3


def test_a_clean_enlargement_loses_nothing_to_the_care_for_real_files():
    x, physics = sample(64), Downsampling(filter="pillow", factor=2, padding="valid")
    y, truth = physics.A(x), x[..., 4:-4, 4:-4]
    assert psnr(upscale(y, 2), truth) > psnr(CurvPnP()(y, physics)[..., 4:-4, 4:-4], truth) - 0.3


def test_a_level_that_varies():
    x, level = sample(64, 128), torch.where(torch.arange(128) < 64, 5.0, 40.0).expand(1, 1, 64, 128)
    y = noisy(x, level)
    for result in (denoise(y), denoise(y, sigma=level / 255)):
        assert psnr(result[..., :64], x[..., :64]) > psnr(y[..., :64], x[..., :64]) + 2
        assert psnr(result[..., 64:], x[..., 64:]) > psnr(y[..., 64:], x[..., 64:]) + 9


def test_borders_do_not_ring():
    y, x = captured(sample(72) * torch.linspace(0.1, 1, 72), shake())
    rim = F.pad(torch.zeros(48, 48, dtype=torch.bool), [8] * 4, value=True)
    ours, periodic = deblur(y, shake()), CurvPnP()(y, Blur(shake(), "circular"))
    assert psnr(ours[..., rim], x[..., rim]) > max(psnr(t[..., rim], x[..., rim]) for t in (y, periodic)) + 5


def test_kernels_are_for_convolution_and_of_any_scale():
    x, kernel = sample(40)[:, :1], np.zeros((5, 5))
    kernel[:, 0] = kernel[-1] = 1 / 9
    y = noisy(torch.from_numpy(ndimage.convolve(x[0, 0].numpy(), kernel))[None, None], 2)
    result = deblur(y, kernel)
    assert psnr(result, x) > psnr(deblur(y, kernel[::-1, ::-1]), x) + 3
    assert (deblur(y, 255 * kernel) - result).abs().max() < 1e-3


def test_an_even_kernel_is_centred_on_half_its_size():
    x, kernel = sample(24), torch.zeros(1, 1, 4, 4)
    kernel[..., 2, 2] = 1
    assert psnr(deblur(x, kernel), x) > psnr(x.roll(1, -1), x) + 10
    assert all(Blur(kernel, padding).A(x).equal(x) for padding in ("circular", "reflect", "replicate", "constant"))


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_enlargements_are_not_displaced(factor):
    axis = torch.arange(48.0)
    x = 0.8 * (-((axis[:, None] - 22.3) ** 2 + (axis - 25.6) ** 2) / 32).exp()[None, None]
    pillow = torch.from_numpy(np.array(Image.fromarray(x[0, 0].numpy()).resize((48 // factor,) * 2, Image.BICUBIC)))
    decimated = Downsampling(filter=named_kernel("gaussian:1.5"), factor=factor).A(x)
    for result in (upscale(pillow[None, None], factor), upscale(decimated, factor, "gaussian:1.5")):
        assert ndimage.center_of_mass((result[0, 0] - 0.02).relu().numpy()) == pytest.approx((22.3, 25.6), abs=0.1)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("size", [(3, 3), (7, 5), (17, 19), (33, 63)])
def test_odd_sizes(tiny, task, size):
    assert TASKS[task](sample(*size), weights=tiny).shape[2:] == tuple(n * (1 + (task == "upscale")) for n in size)


def test_tiles_leave_no_seams():
    y, levels = noisy(torch.linspace(0.1, 0.9, 200).expand(1, 3, 72, 200), 15), []
    tiled, whole = (denoise(y, tile=tile, report=lambda found: levels.append(found.sigma)) for tile in (104, None))
    assert psnr(tiled, whole) > 50 and (tiled - whole).diff().abs().max() < 1 / 255
    assert levels[0] == pytest.approx(levels[1], rel=0.01)


def test_the_datas_own_units(photo):
    y = noisy(photo[:, :1], 15)
    scientific = denoise(5020 * y.double() - 20, value_range=(-20, 5000))
    assert scientific.dtype == torch.float64 and psnr((scientific + 20) / 5020, denoise(y)) > 80
    twelve_bits = denoise((4095 * y).clamp(0, 4095).round().to(torch.uint16))
    assert twelve_bits.dtype == torch.uint16 and psnr(twelve_bits.float() / 4095, denoise(y)) > 42
    assert psnr(denoise(1e-9 * y + 3e-9, value_range="auto") * 1e9 - 3, denoise(y)) > 42
    with pytest.raises(ValueError, match="value_range"):
        denoise(255 * y)


def test_a_clean_picture_has_one_range_however_it_is_stored(photo):
    assert [find_range(photo * white) for white in (1, 255, 65535)] == [(0, 1), (0, 255), (0, 65535)]
    assert find_range(noisy(photo, 50)) == (0, 1)


@pytest.mark.parametrize("task", TASKS)
def test_transparency_leaves_no_dark_rim(task):
    axis = torch.arange(32.0) - 15.5
    y = (axis[:, None].hypot(axis) < 10).float().expand(1, 4, 32, 32)
    result = TASKS[task](y, alpha=True)
    assert result[:, :3][(result[:, 3:] > 0.1).expand(-1, 3, -1, -1)].min() > 0.98
    if task == "upscale":
        assert psnr(result[:, 3:], F.interpolate(y[:, 3:], scale_factor=2, mode="bicubic").clamp(0, 1)) > 35
    else:
        assert result[:, 3].equal(y[:, 3])


def test_grey_saved_as_colour_is_not_tinted():
    y = noisy(sample(40)[:, :1], 15)
    assert deblur(y.expand(-1, 3, -1, -1), "disk:2").equal(deblur(y, "disk:2").expand(-1, 3, -1, -1))


@pytest.mark.parametrize("task", TASKS)
def test_extreme_pictures_stay_finite_and_nan_is_refused(task):
    board = ((torch.arange(12)[:, None] + torch.arange(12)) % 2).float()
    y = torch.stack([0 * board, 0 * board + 1, board])[:, None].half()
    result = TASKS[task](y)
    assert result.isfinite().all() and result[0].abs().max() < 0.01 and (result[1] - 1).abs().max() < 0.01
    with pytest.raises(ValueError, match="NaN"):
        TASKS[task](y * torch.nan)


@pytest.mark.parametrize("task", TASKS)
def test_no_64_bit_float_is_made(tiny, task):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            out = func(*args, **(kwargs or {}))
            seen.add(getattr(out, "dtype", None))
            return out

    seen, y = set(), sample(16)
    with Watch():
        TASKS[task](y, weights=tiny)
    assert torch.float32 in seen and not seen & {torch.float64, torch.complex128}


def test_bars_change_nothing():
    y, _ = captured(sample(48), shake(), 8)
    result = deblur(F.pad(y, (3, 0, 20, 11)), shake())
    assert result.equal(F.pad(deblur(y, shake()), (3, 0, 20, 11)))


def test_blown_highlights_do_not_ring():
    scene = sample(64) * 0.7
    scene[..., 20:23, 20:23], scene[..., 35:50, 35:50] = 15, 2
    y, x = captured(scene, shake())
    y, x = y.clamp(0, 1), x.clamp(0, 1)
    unaware = CurvPnP()(y, Blur(shake()))[..., 4:-4, 4:-4]
    assert psnr(deblur(y, shake()).clamp(0, 1), x) > psnr(unaware.clamp(0, 1), x) + 5


def test_ringing_beside_a_lamp_does_not_rescale_a_photograph(monkeypatch):
    scene, scales, enter = sample(64) * 0.3, [], Range.enter
    scene[..., 2:14, 20:44] = 8
    y = captured(scene, named_kernel("motion:13,30"))[0].clamp(0, 1)
    monkeypatch.setattr(Range, "enter", lambda span, x: scales.append(span.scale.item()) or enter(span, x))
    deblur((255 * y).round().byte(), "motion:13,30")
    assert set(scales) == {1.0}


def test_linear_light():
    scene = torch.full((1, 1, 48, 48), 0.02)
    scene[..., 10::12, 10::12] = 0.9
    y, x = (linear_to_srgb(t) for t in captured(scene, named_kernel("disk:2"), 0))
    torch.testing.assert_close(srgb_to_linear(x), scene[..., 2:-2, 2:-2])
    assert psnr(deblur(y, "disk:2", linear=True), x) > psnr(deblur(y, "disk:2"), x) + 2


def test_the_callers_tensor_and_network_are_left_alone(tiny):
    y = sample(16)
    denoise(y, weights=tiny, tile=64), deblur(y, "disk:1", weights=tiny)
    assert y.equal(sample(16)) and tiny.tile is None


def test_bad_options_are_named():
    y = sample(16)
    for message, options in {
        "strength": {"strength": 0},
        "sigma": {"sigma": 25},
        "range": {"value_range": (1, 0)},
        "method": {"method": "wiener"},
        "larger than the image": {"kernel": "disk:20"},
    }.items():
        with pytest.raises(ValueError, match=message):
            deblur(y, **{"kernel": "disk:1"} | options)
    with pytest.raises(TypeError, match="sigam"):
        denoise(y, sigam=0.1)
