import copy
from pathlib import Path

import deepinv as dinv
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from deepinv_curvpnp import CUNet
from deepinv_curvpnp.models import gaussian_curvature
from deepinv_curvpnp.models.engines import buffers, cpu, cpu_training
from deepinv_curvpnp.physics import Blur

from .helpers import TINY, noisy, psnr, sample, shake


@pytest.fixture(autouse=True)
def _bands_at_every_size(monkeypatch):
    monkeypatch.setattr(cpu, "_SMALL", 0)


def test_matches_the_stored_reference_output(gaussian):
    stored = {
        name: torch.from_numpy(array) for name, array in np.load(Path(__file__).with_name("reference.npz")).items()
    }
    for name in ("colour", "grey"):
        assert (gaussian(stored[name]) - stored[f"{name}_blind"]).square().mean().sqrt() < 1e-5
    assert (gaussian(stored["colour"], 0.2) - stored["colour_told"]).square().mean().sqrt() < 1e-5
    assert (gaussian_curvature(stored["colour"]) - stored["curvature"]).abs().max() < 1e-6


@pytest.mark.parametrize("level", [5, 25, 50])
def test_reads_the_level_and_loses_nothing_by_being_blind(gaussian, photo, level):
    y = noisy(photo, level)
    assert gaussian.estimate_noise(y).item() * 255 == pytest.approx(level, rel=0.08)
    assert psnr(gaussian(y), photo) > max(psnr(gaussian(y, level / 255), photo) - 0.05, psnr(y, photo) + 4)


@given(st.integers(1, 3), st.integers(1, 5), st.integers(1, 40), st.integers(1, 40))
def test_any_shape_and_the_fast_engine_equals_the_plain_one(batch, channels, height, width):
    torch.manual_seed(0)
    network, x = CUNet(None, size=TINY).eval(), torch.rand(batch, channels, height, width)
    with torch.no_grad():
        fast = network(x)
        network.engine = "plain"
        assert fast.shape == x.shape
        assert psnr(fast, network(x)) > 80
        assert network.estimate_noise(x).shape == (batch,)


@pytest.mark.parametrize(("shape", "onednn"), [((2, 3, 72, 40), True), ((5, 3, 8, 8), False)])
def test_bands_have_no_seams(tiny, monkeypatch, shape, onednn):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", onednn)
    whole = cpu._bands
    monkeypatch.setattr(cpu, "_bands", lambda x, size, budget=0: whole(x, size, 1500))
    monkeypatch.setattr(cpu, "STRIP", 1000)
    x = torch.rand(shape)
    with torch.no_grad():
        fast = tiny.decompose(x)
        tiny.engine = "plain"
        for ours, plain in zip(fast, tiny.decompose(x), strict=True):
            torch.testing.assert_close(ours, plain)


def test_every_form_of_sigma(gaussian):
    y = noisy(sample(16).repeat(3, 1, 1, 1), 25)
    expected = gaussian(y, 0.1)
    shapes = [(), (1,), (3,), (3, 1), (3, 1, 1, 1), (1, 1, 16, 16), (3, 1, 16, 16)]
    for sigma in [[0.1] * 3, np.full(3, 0.1), np.float32(0.1), *(torch.full(shape, 0.1) for shape in shapes)]:
        torch.testing.assert_close(gaussian(y, sigma), expected)
    torch.testing.assert_close(gaussian(y, [0.02, 0.1, 0.3])[1], expected[1])
    for sigma in (-0.1, float("nan"), torch.ones(2), torch.ones(1, 3, 1, 1), torch.ones(3, 1, 8, 8)):
        with pytest.raises(ValueError, match="sigma"):
            gaussian(y, sigma)


def test_a_map_is_honoured(gaussian, photo):
    level = torch.where(torch.arange(64) < 32, 5.0, 40.0).expand(1, 1, 64, 64)
    y = noisy(photo, level)
    assert psnr(gaussian(y, level / 255), photo) > psnr(gaussian(y, 22 / 255), photo) + 3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_types_are_computed_in_float32_and_returned(gaussian, dtype):
    y = noisy(sample(24), 25).to(dtype)
    assert gaussian(y).equal(gaussian(y.float()).to(dtype))


def test_reduced_precision_costs_under_two_hundredths_of_a_decibel():
    x = sample(48)
    y = noisy(x, 3)
    with torch.no_grad():
        expected = psnr(CUNet()(y), x)
        for precision in (torch.bfloat16, torch.float16):
            assert 0 < abs(psnr(CUNet(precision=precision)(y), x) - expected) < 0.02


def test_other_channel_counts_are_denoised_one_by_one(gaussian):
    y = torch.cat([noisy(sample(24)[:, :1], level) for level in (5, 40)], 1)
    torch.testing.assert_close(gaussian(y)[:, 1:], gaussian(y[:, 1:]))


def test_gradients_through_the_fast_engine_equal_the_plain_ones(tiny):
    x, found = torch.rand(2, 3, 9, 12, dtype=torch.float64, requires_grad=True), []
    for tiny.engine in ("auto", "plain"):
        tiny.double().zero_grad()
        (first,) = torch.autograd.grad(tiny(tiny(x), 0.1).square().sum(), x, create_graph=True)
        first.square().sum().backward()
        found.append([first, tiny.denoiser.head.weight.grad, tiny.estimator.head.weight.grad])
    torch.testing.assert_close(*found)
    assert all(gradient.abs().sum() > 0 for gradient in found[0])


@pytest.mark.parametrize(("dtype", "second_order"), [(torch.float32, False), (torch.float64, True)])
def test_training_gradients_of_the_lean_engine_equal_the_plain_ones(tiny, monkeypatch, dtype, second_order):
    monkeypatch.setattr(cpu_training, "_LEAST", 0)
    monkeypatch.setattr(cpu_training, "STRIP", 1000)
    x, found = torch.rand(2, 3, 9, 20, dtype=dtype, requires_grad=True), []
    for tiny.engine in ("auto", "plain"):
        tiny.to(dtype).train().zero_grad()
        loss = tiny(x).square().sum()
        if second_order:
            loss = torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()
        found.append(torch.autograd.grad(loss, [x, *tiny.parameters()]))
    torch.testing.assert_close(*found, atol=1e-12 if second_order else 1e-4, rtol=1e-7 if second_order else 1e-4)
    assert all(gradient.any() for gradient in found[0])


def test_works_under_torch_func(tiny):
    x = torch.rand(2, 1, 3, 8, 8)
    torch.testing.assert_close(torch.func.vmap(tiny)(x)[1], tiny(x[1]))


def test_never_reads_a_value_on_another_device(tiny):
    assert tiny.to("meta")(torch.empty(2, 3, 20, 30, device="meta")).shape == (2, 3, 20, 30)


def test_parts(gaussian, photo):
    y = noisy(photo, 25)
    parts = gaussian.decompose(y)
    torch.testing.assert_close(parts.image, gaussian(y))
    torch.testing.assert_close(parts.curvature, gaussian_curvature(parts.rough))
    torch.testing.assert_close(parts.sigma, parts.level_map.mean((1, 2, 3)))
    assert min(psnr(parts.rough, photo), psnr(parts.csam_image, photo)) > psnr(y, photo) + 3


@pytest.mark.parametrize("weights", ["gaussian", "photo"])
def test_flat_regions_do_not_fool_the_estimate(weights):
    y, axis = noisy(sample(128), 15), torch.arange(128.0) - 64
    for image in (F.pad(y, (0, 0, 45, 50)), y * (axis[:, None].hypot(axis) < 50)):
        with torch.no_grad():
            assert CUNet(weights).estimate_noise(image).item() * 255 == pytest.approx(15, rel=0.07)


def test_tiles_agree_with_the_whole(gaussian):
    y, tiled = noisy(sample(70, 170), 25), copy.copy(gaussian)
    tiled.tile = 90
    assert psnr(tiled(y), gaussian(y)) > 50
    assert tiled.estimate_noise(y).item() == pytest.approx(gaussian.estimate_noise(y).item(), rel=0.01)


def test_bad_arguments_are_named(gaussian):
    with pytest.raises(ValueError, match=r"\(B, C, H, W\)"):
        gaussian(torch.rand(3, 8, 8))
    with pytest.raises(TypeError, match="uint8"):
        gaussian(torch.zeros(1, 3, 8, 8, dtype=torch.uint8))
    with pytest.raises(TypeError, match="BlindDenoising"):
        gaussian(torch.rand(1, 3, 8, 8), dinv.physics.Denoising())
    with pytest.raises(ValueError, match="pretrained=None"):
        CUNet(size="paper")


@pytest.mark.parametrize("name", ["DPIR", "PGD", "ADMM", "RED", "DiffPIR"])
def test_is_a_prior_for_deepinvs_solvers(gaussian, name):
    x, optim = sample(32), dinv.optim
    physics = Blur(shake(), "circular", noise_model=dinv.physics.GaussianNoise(0.02))
    common = {"data_fidelity": optim.L2(), "max_iter": 12, "sigma_denoiser": 0.03}
    model = {
        "DPIR": lambda: optim.DPIR(0.02, gaussian),
        "PGD": lambda: optim.PGD(prior=optim.PnP(gaussian), stepsize=1.8, **common | {"sigma_denoiser": 0.015}),
        "ADMM": lambda: optim.ADMM(prior=optim.PnP(gaussian), stepsize=10.0, **common),
        "RED": lambda: optim.GD(prior=optim.RED(gaussian), stepsize=1.5, lambda_reg=0.1, **common),
        "DiffPIR": lambda: dinv.sampling.DiffPIR(gaussian, optim.L2(), sigma=0.02, max_iter=20, device="cpu"),
    }[name]()
    y = physics(x)
    assert psnr(model(y, physics), x) > psnr(y, x) + 3


def test_a_buffer_is_used_again_only_when_no_view_of_it_is_left():
    view = buffers.channels_last(1, 8, 3, 1001, torch.float32).fill_(1)[0, 2]
    other = buffers.channels_last(1, 8, 3, 1001, torch.float32).fill_(2)
    assert view.eq(1).all()
    address = other.data_ptr()
    buffers._spare.clear()
    del other
    assert buffers.channels_last(1, 8, 3, 1001, torch.float32).data_ptr() == address
