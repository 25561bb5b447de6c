"""The kernel finder's training and weights."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from deepinv_curvpnp import CUNet, estimate_kernel
from deepinv_curvpnp.blur.distance import kernel_error
from deepinv_curvpnp.files.images import write_image
from deepinv_curvpnp.models import KernelFinder, Networks
from deepinv_curvpnp.physics import Blur
from deepinv_curvpnp.training import ImageFiles, train_finder
from deepinv_curvpnp.training.finder.episodes import losses
from deepinv_curvpnp.training.finder.shots import random_shot

from .helpers import noisy, sample, shake


@pytest.fixture
def folder(tmp_path):
    write_image(tmp_path / "images" / "a.png", (255 * sample(160)).byte().numpy())
    return tmp_path / "images"


def test_a_kernels_error_ignores_a_shift_but_not_a_mirror():
    kernel = shake()[0, 0]
    error, shift = kernel_error(F.pad(kernel, (6, 0, 0, 4)), kernel)
    assert error < 1e-4 and shift == (-2, 3)
    assert kernel_error(kernel.flip(0, 1), kernel)[0] > 0.3


@torch.no_grad()
def test_the_shipped_finder_beats_an_untrained_one_on_simulated_shots(folder):
    def mean_loss(finder):
        for seeder in (random.seed, np.random.seed, torch.manual_seed):
            seeder(1)
        shots = [random_shot(ImageFiles(folder)) for _ in range(3)]
        return np.mean([loss for shot in shots for loss, _ in losses(finder, shot)])

    assert mean_loss(KernelFinder()) < mean_loss(KernelFinder(None)) - 1


def test_training_moves_each_network_and_its_file_finds_a_kernel(folder, tmp_path):
    start, path = KernelFinder(), tmp_path / "own.safetensors"
    trained = train_finder(folder, path, steps=3, start=start)
    for part in ("scene.head", "trust", "taps.head"):
        assert not trained.get_submodule(part).weight.equal(start.get_submodule(part).weight)
    y = noisy(Blur(shake()).A(sample(128)), 1.5)
    kernel = estimate_kernel(y, fast=True, networks=Networks(finder=path))
    assert kernel_error(kernel[0, 0], shake()[0, 0])[0] < 0.4


def test_other_weights_are_refused_and_loading_draws_no_random_number():
    with pytest.raises(ValueError, match="not a kernel finder"):
        KernelFinder("photo")
    with pytest.raises(ValueError, match="not a C-UNet"):
        CUNet("finder")
    state = torch.get_rng_state()
    KernelFinder()
    assert torch.get_rng_state().equal(state)
