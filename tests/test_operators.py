"""Every linear operator of deepinv's, with no noise level."""

import deepinv as dinv
import pytest
import torch
from deepinv.distributed import DistributedContext, distribute
from deepinv.physics import GaussianNoise
from deepinv.tests.test_physics import NONLINEAR_OPERATORS, OPERATORS, find_nonlinear_operator, find_operator

from deepinv_curvpnp import BlindHQS, CurvPnP
from deepinv_curvpnp.benchmark import Setup, quality_table
from deepinv_curvpnp.models import Networks
from deepinv_curvpnp.noise.any_operator import estimate_levels
from deepinv_curvpnp.optim.data_steps.mask import MaskStep
from deepinv_curvpnp.physics import Blur, named_kernel
from deepinv_curvpnp.physics.linear import LinearOperator, parts_of

from .helpers import noisy, psnr, sample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def blur(std, level=0.0):
    return Blur(named_kernel(f"gaussian:{std}"), "circular", noise_model=GaussianNoise(level))


def tomography(level, normalize=True):
    return dinv.physics.Tomography(24, 32, normalize=normalize, noise_model=GaussianNoise(level))


@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator_of_deepinvs_tests(tiny, name):
    try:
        physics, shape, _, dtype = find_operator(name, "cpu")
    except ImportError as error:
        pytest.skip(str(error))
    x = torch.rand(2, *shape).to(dtype)
    y = physics.A(x)
    model = CurvPnP(lambda x, sigma: x, max_iter=2, networks=Networks(gaussian=tiny, photo=tiny), lam=1e-3)
    solution = model.solve(y, physics)
    assert solution.image.shape == x.shape and solution.image.is_complex() == x.is_complex()
    assert solution.sigma_s.shape == (2,) and solution.sigma_s.isfinite().all()
    for given, explained in zip(parts_of(y), parts_of(physics.A(solution.image)), strict=True):
        assert (explained - given).norm() < 0.2 * given.norm()


@pytest.mark.parametrize("name", [name for name in NONLINEAR_OPERATORS if name != "scattering"])
def test_a_non_linear_operator_is_refused(tiny, name):
    physics, x = find_nonlinear_operator(name, "cpu")
    with pytest.raises(TypeError, match="linear problems"):
        CurvPnP(tiny)(physics.A(x), physics)


def test_the_level_is_in_the_measurements_units_and_the_result_does_not_depend_on_them():
    x, model, physics = sample(32).mean(1, keepdim=True), CurvPnP(), tomography(0.5, normalize=False)
    y = physics(x)
    solution = model.solve(y, physics)
    assert solution.sigma_s.item() == pytest.approx(0.5, rel=0.15)
    assert psnr(solution.image, x) > psnr(physics.A_dagger(y, fbp=True), x) + 3
    scaled = dinv.physics.LinearPhysics(lambda x: 100 * physics.A(x), lambda y: 100 * physics.A_adjoint(y))
    assert psnr(model(100 * y, scaled, sigma=100 * solution.sigma_s), solution.image) > 45


def test_raw_mri_of_any_phase():
    phase = torch.linspace(0, 5, 48)[:, None]
    x = sample(48).mean(1, keepdim=True) * torch.stack([phase.cos(), phase.sin()])
    mask = (torch.rand(48) < 0.4) | ((torch.arange(48) - 24).abs() < 5)
    physics = dinv.physics.MRI(mask.float().expand(48, 48), noise_model=GaussianNoise(0.02))
    y = physics(x)
    for unit in (1.0, 1e-5):
        assert psnr(CurvPnP()(unit * y, physics) / unit, x) > psnr(physics.A_adjoint(y), x) + 2


def test_the_blind_default_matches_the_better_network_told_the_level(gaussian, restoration):
    x, physics = sample(32)[:, :1], dinv.physics.SinglePixelCamera(400, (1, 32, 32), noise_model=GaussianNoise(0.05))
    y, model = physics(x), CurvPnP()
    told = max(psnr(CurvPnP(network, sigma=0.05)(y, physics), x) for network in (gaussian, restoration))
    solution = model.solve(y, physics)
    assert psnr(solution.image, x) > told - 0.3 and solution.iterations.item() == 8
    assert 4 <= model.solve(noisy(blur(1).A(x), 10), blur(1)).iterations <= 6


def test_under_a_projection_annealing_ends_at_the_noise_level(gaussian, monkeypatch):
    x, physics = sample(32), dinv.physics.Inpainting((3, 32, 32), 0.6, noise_model=GaussianNoise(0.05))
    y, model = physics(x), CurvPnP(gaussian, sigma=0.05)
    ours = psnr(model(y, physics), x)
    monkeypatch.setattr(MaskStep, "amplification", 2.0)
    assert ours > psnr(model(y, physics), x) + 1


def test_each_image_and_each_part_of_a_stack_has_its_level():
    x, levels = sample(48).expand(2, -1, -1, -1), torch.tensor([0.01, 0.05])
    physics = dinv.physics.stack(blur(2, levels), blur(1.5, 0.1))
    found = estimate_levels(LinearOperator(physics, physics(x)))
    torch.testing.assert_close(found, torch.tensor([[0.01, 0.1], [0.05, 0.1]]), rtol=0.15, atol=0)


def test_a_distributed_stack_and_the_builder(tiny):
    x, parts = sample(24), [blur(1, 0.02), dinv.physics.Inpainting((3, 24, 24), 0.5, noise_model=GaussianNoise(0.02))]
    stack = dinv.physics.stack(*parts)
    y, model = stack(x), CurvPnP(tiny, max_iter=2, sigma=0.02)
    expected = model(y, stack)
    prior, fidelity = dinv.optim.PnP(tiny), dinv.optim.L2()
    built = dinv.optim.optim_builder(BlindHQS(sigma=0.02, steps=2), 2, prior=prior, data_fidelity=fidelity)
    torch.testing.assert_close(built(y, stack), expected)
    with DistributedContext(device_mode="cpu") as context:
        spread = distribute(parts, context)
        torch.testing.assert_close(model(y, spread), expected)
        assert CurvPnP(tiny, max_iter=1).solve(y, spread).sigma_s.item() == pytest.approx(0.02, rel=0.3)


def test_gradients_pass_through_any_operator(tiny):
    x, physics, model = sample(32)[:, :1], tomography(0.02), CurvPnP(tiny, max_iter=2, unfold=True)
    (model(physics(x), physics) - x).square().mean().backward()
    assert model.params_algo["lambda"][0].grad.abs() > 0 and tiny.denoiser.head.weight.grad.isfinite().all()


def test_the_table_by_operator():
    images = dinv.datasets.TensorDataset(x=sample(32), use_dict_output=True)
    (row,) = quality_table("operators", Setup(images, "sample", rows="varying blur, noise 0.01")).rows
    assert row["blind"] > max(row["restoration"], row["gaussian"]) - 0.5


def test_black_and_flat_scenes_and_an_empty_mask(tiny):
    x, physics = torch.tensor([0.0, 0.5]).view(2, 1, 1, 1).expand(2, 1, 32, 32), tomography(0.0)
    assert psnr(CurvPnP(max_iter=2)(physics.A(x), physics), x) > 35
    with pytest.raises(ValueError, match="measures nothing"):
        CurvPnP(tiny)(x, dinv.physics.Inpainting((1, 32, 32), torch.zeros(1, 32, 32)))
