from dataclasses import replace

import deepinv as dinv
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import spearmanr
from skimage import data

from deepinv_curvpnp import DropoutDeconvolution
from deepinv_curvpnp.noise.spectrum import level_in_stopband
from deepinv_curvpnp.optim.dropout.fit import masked_loss
from deepinv_curvpnp.optim.dropout.inputs import network_input
from deepinv_curvpnp.optim.dropout.network import DropoutUNet
from deepinv_curvpnp.optim.dropout.recipes import PRESETS
from deepinv_curvpnp.physics import Blur, Downsampling, as_kernel, named_kernel
from deepinv_curvpnp.physics.convolution import Convolution

from .helpers import noisy, psnr, sample, shake

QUICK = replace(PRESETS["default"], draws=3)


def network(preset, inputs=1, outputs=1):
    return DropoutUNet(inputs, outputs, PRESETS[preset], torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("channels", "count"), [(1, 988_609), (3, 991_203)])
def test_the_papers_network_has_its_size(channels, count):
    assert sum(parameter.numel() for parameter in network("paper", channels, channels).parameters()) == count


def test_dropout_grows_with_the_level():
    for level in range(6):
        dropped = network("paper")._drop(torch.ones(1, 8, 100, 100), level)
        assert (dropped == 0).float().mean().item() == pytest.approx(0.075 * (level + 1), abs=0.01)
        assert dropped.mean().item() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("fill", ["strict", "released"])
def test_only_the_strict_fill_ignores_hidden_pixels(preset, fill):
    operator, alphas = (
        Convolution(shake(), (40, 40), 1, "valid"),
        1e-3 * torch.tensor(PRESETS[preset].inverses).view(-1, 1, 1, 1),
    )
    y, visible = torch.rand(1, 1, 32, 32), (torch.rand(1, 1, 32, 32) > 0.3).float()
    inputs = [network_input(t, visible, operator, alphas, fill) for t in (y, y + (1 - visible))]
    outputs = [network(preset, u.shape[1])(u) for u in inputs]
    assert torch.equal(*inputs) == torch.equal(*outputs) == (fill == "strict")


@pytest.mark.parametrize(("fill", "unbiased"), [("strict", True), ("released", False)])
def test_the_masked_loss_is_the_true_loss_plus_the_noise_variance(fill, unbiased):
    operator, sigma = Convolution(as_kernel(torch.ones(3, 3)), (34, 34), 1, "valid"), 0.1
    clean, visible = (
        operator.forward(sample(34)[:, :1]),
        (torch.rand(1, 1, 32, 32) > 0.3).float().expand(1000, -1, -1, -1),
    )
    y = clean + sigma * torch.randn(1000, 1, 32, 32)
    prediction = operator.forward(network_input(y, visible, operator, torch.empty(0), fill))
    ratio = (masked_loss(prediction, y, visible) - masked_loss(prediction, clean, visible)).item() / sigma**2
    assert abs(ratio - 1) < 0.015 if unbiased else ratio < 0.96


@pytest.mark.parametrize("kernel", [shake(), named_kernel("gaussian:1.6"), named_kernel("motion:7")])
@pytest.mark.parametrize("level", [2.55, 7.65, 25])
def test_the_level_is_read_from_64_pixels(kernel, level):
    y = noisy(Blur(kernel).A(sample(90)[:, :1])[..., :64, :64], level)
    assert level_in_stopband(y, kernel).item() * 255 == pytest.approx(level, rel=0.15)


def test_poisson_noise_is_read_as_its_rms():
    clean = Blur(shake()).A(sample(72))
    y = torch.poisson(256 * clean) / 256
    assert level_in_stopband(y, shake()).item() == pytest.approx((y - clean).std().item(), rel=0.1)


def test_it_deblurs_and_knows_where_it_is_unsure():
    x, physics = torch.from_numpy(data.camera()[60:180:2, 170:290:2] / 255).float()[None, None], Blur(shake())
    y, inner = noisy(physics.A(x), 7.65), (..., slice(4, -4), slice(4, -4))
    posterior = DropoutDeconvolution(steps=300).solve(y, physics)
    assert psnr(posterior.mean[inner], x[inner]) > psnr(y, x[inner]) + 4
    error, spread = (posterior.mean - x)[inner].abs(), posterior.uncertainty[inner]
    assert spearmanr(spread.flatten(), error.flatten())[0] > 0.3


def test_the_mean_beats_a_single_draw():
    x, physics = sample(32)[:, :1], Blur(shake())
    y = noisy(physics.A(x), 7.65)
    one, many = (psnr(DropoutDeconvolution(replace(QUICK, draws=n), steps=60)(y, physics), x) for n in (1, 32))
    assert many > one


@pytest.mark.parametrize("preset", PRESETS)
def test_it_stops_once_the_loss_is_down_to_the_noise(preset):
    y, recipe = noisy(torch.full((1, 1, 24, 24), 0.5), 5), replace(PRESETS[preset], draws=1)
    assert DropoutDeconvolution(recipe, sigma=0.3, steps=100).solve(y, Blur(shake())).steps.item() <= 12


@pytest.mark.parametrize("padding", ["valid", "circular", "reflect"])
@pytest.mark.parametrize("recipe", [QUICK, replace(QUICK, crop=8), replace(PRESETS["paper"], draws=2)])
def test_colour_batches_and_even_kernels(padding, recipe):
    x, physics = torch.cat([sample(20, 37), sample(20, 37).flip(-1)]), Blur(as_kernel(torch.rand(4, 3)), padding)
    y, model = noisy(physics.A(x), 5), DropoutDeconvolution(recipe, steps=2)
    posterior = model.solve(y, physics)
    assert posterior.mean.shape == posterior.uncertainty.shape == x.shape and posterior.uncertainty.median() > 0
    assert posterior.mean[1:].equal(model(y[1:], physics))


def test_a_seed_repeats_and_the_global_generator_is_left_alone():
    physics = Blur(shake(), "circular")
    y, state = noisy(physics.A(sample(24)), 5), torch.get_rng_state()
    first, other = (DropoutDeconvolution(QUICK, steps=3, seed=seed)(y, physics) for seed in (0, 1))
    assert torch.get_rng_state().equal(state) and not first.equal(other)
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            assert DropoutDeconvolution(QUICK, steps=3)(y.clone(), physics).equal(first)


def test_under_dinv_test_with_a_progress_bar(capsys):
    x, physics, model = (
        sample(24),
        Blur(shake(), "circular"),
        DropoutDeconvolution(QUICK, steps=3, show_progress_bar=True),
    )
    y = noisy(physics.A(x), 5)
    loader = torch.utils.data.DataLoader(dinv.datasets.TensorDataset(x=x, y=y, use_dict_output=True))
    assert dinv.test(model, loader, physics, verbose=False)["PSNR"] == pytest.approx(
        psnr(model(y, physics), x), abs=1e-3
    )
    assert "to go" in capsys.readouterr().err


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="Blur"):
        DropoutDeconvolution()(sample(16), Downsampling(filter="pillow"))
    with pytest.raises(ValueError, match="NaN"):
        DropoutDeconvolution()(F.pad(sample(16), (1, 0), value=torch.nan), Blur(shake()))
