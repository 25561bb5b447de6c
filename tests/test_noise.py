"""Telling even noise from photon noise, and hot pixels from stars."""

import deepinv as dinv
import pytest
import torch

from deepinv_curvpnp import estimate_noise_model
from deepinv_curvpnp.noise import PhotonNoise
from deepinv_curvpnp.noise.outliers import find_outliers
from deepinv_curvpnp.physics import named_kernel
from deepinv_curvpnp.physics.filters import gaussian_filter

from .helpers import blurred, cell, noisy, sample, stars


@pytest.mark.parametrize("photons", [0.3, 2, 20, 1000])
def test_the_gain_is_found_in_any_units(photons):
    found = estimate_noise_model(3e-3 * torch.poisson(photons * cell(128)) - 7)
    assert isinstance(found, dinv.physics.PoissonGaussianNoise)
    assert found.gain.item() == pytest.approx(3e-3, rel=0.15)
    assert found.offset.item() == pytest.approx(-7, abs=0.05 * 3e-3 * photons + 1e-3)


def test_read_noise_and_offset_show_as_the_intercept():
    camera, x = PhotonNoise(gain=2.0, sigma=6.0, offset=100.0), 100 + 400 * cell(128)
    found = estimate_noise_model(camera(x))
    for brightness in (150, 450):
        variance = 2 * (brightness - 100) + 36
        assert (found.gain * brightness + found.intercept).item() == pytest.approx(variance, rel=0.12)


@pytest.mark.parametrize("width", [1.2, 2.5])
def test_a_star_field_has_photon_noise(width):
    assert estimate_noise_model(torch.poisson(blurred(stars()[0], width))).gain.item() == pytest.approx(1, rel=0.3)


def test_outliers_clipping_and_nan_do_not_move_the_gain():
    y = torch.poisson(200 * cell(128)).clamp_max(150)
    y[..., 5::17, 3::19], y[..., :20, :20] = 60000, torch.nan
    assert estimate_noise_model(y).gain.item() == pytest.approx(1, rel=0.15)


def test_correlated_photon_noise_is_read_whole():
    x = 400 * cell(128) + 20
    grain = gaussian_filter(torch.randn_like(x), 0.6, 2)
    assert estimate_noise_model(x + x.sqrt() * grain / grain.std()).gain.item() == pytest.approx(1, rel=0.4)


@pytest.mark.parametrize("level", [0, 3, 15, 50])
def test_even_noise_stays_even_though_clipped_or_spotted(level):
    y = noisy(sample(128), level)
    spotted = y.clone()
    spotted[..., 5::17, 3::19] = 50
    for image in (y, spotted, (255 * noisy(sample(128) ** 2, level)).round().clamp(0, 255)):
        assert isinstance(estimate_noise_model(image), dinv.physics.GaussianNoise)
    assert 255 * estimate_noise_model(y).sigma.item() == pytest.approx(level, rel=0.12, abs=1.5)


def test_a_mixed_batch():
    found = estimate_noise_model(torch.cat([torch.poisson(50 * cell()), noisy(cell(), 25.5)]))
    assert found.gain.tolist() == pytest.approx([1, 0], abs=0.15) and found.sigma[1] == pytest.approx(0.1, rel=0.1)


def test_hot_and_dead_pixels_are_found_at_borders_too():
    y, truth = torch.poisson(1000 + 200 * cell()), torch.zeros(1, 1, 96, 96, dtype=torch.bool)
    for row, column, value in ((0, 0, 4000), (95, 40, 0), (30, 30, 65535), (32, 31, 5000), (60, 70, 0)):
        y[..., row, column], truth[..., row, column] = value, True
    assert find_outliers(y).equal(truth)


def test_a_cluster_is_hot_only_if_the_kernel_rules_it_out():
    y = torch.poisson(1000 + 200 * cell())
    y[..., 40, 40:42] = 9000
    assert find_outliers(y) is None and find_outliers(y, named_kernel("gaussian:1.5")).sum() == 2


def test_stars_and_single_photons_are_not_hot():
    for width in (0.55, 1.0, 2.0):
        y = torch.poisson(blurred(stars()[0], width))
        assert find_outliers(y) is None and find_outliers(y, named_kernel(f"gaussian:{width}")) is None
    for rate in (0.005, 0.1, 1.0):
        assert find_outliers(torch.poisson(torch.full((1, 1, 128, 128), rate))) is None
