"""Each public entry point on the pretend device. ``test_device.py`` runs this file in a process of its own."""

from functools import partial

import deepinv as dinv
import pytest
import torch
from torch.utils._python_dispatch import _disable_current_modes

import deepinv_curvpnp as cp
from deepinv_curvpnp.models import Networks
from deepinv_curvpnp.noise import PhotonNoise
from deepinv_curvpnp.optim import DropoutRecipe
from deepinv_curvpnp.physics import Blur, Downsampling, named_kernel
from deepinv_curvpnp.training import run, tasks, train
from deepinv_curvpnp.training.conditioning import condition, folded_weights

from .helpers import TINY, blurred, noisy, sample, shake
from .pretend_device import DEVICE, Pretending

CPU = torch.device("cpu")
BRIEF = DropoutRecipe(levels=2, steps=2, draws=2)


@pytest.fixture(autouse=True)
def _pretending(monkeypatch):
    """The solvers' inner loops are cut short, since every step of one runs the same code."""
    for name in ("start._STEPS", "start._STEPS_SATURATED"):
        monkeypatch.setattr(f"deepinv_curvpnp.optim.data_steps.{name}", 11)
    for name in ("linear._STEPS", "convolution._STEPS", "open_boundary._STEPS", "open_boundary._STEPS_WITH_BOTH"):
        monkeypatch.setattr(f"deepinv_curvpnp.optim.data_steps.{name}", 2)
    monkeypatch.setattr("deepinv_curvpnp.optim.data_steps.poisson._STEPS", 5)
    monkeypatch.setattr("deepinv_curvpnp.optim.data_steps.poisson._PREVIEW_STEPS", 2)
    for module in ("optim.curvpnp", "training.loop"):
        monkeypatch.setattr(f"deepinv_curvpnp.{module}.EARLY_STOPPING_CAP", 1)
    with Pretending(), torch.autograd.set_multithreading_enabled(False):
        yield


@pytest.fixture(scope="module")
def networks():
    """One tiny network near the identity in every role, with a schedule of its own."""
    torch.manual_seed(0)
    start, network = cp.CUNet(None, size=TINY), cp.CUNet(None, size=TINY).eval()
    condition(start, fresh=True)
    network.load_state_dict(folded_weights(start))
    network.metadata["hqs"] = {"lambda": 0.3, "sigma_0": 0.2}
    return Networks(gaussian=network, photo=network, restoration=network)


def agrees(call):
    """``call(device)`` gives on the device what it gives on the CPU."""
    found = call(DEVICE)
    with _disable_current_modes():
        expected = call(CPU)
    assert found.device == DEVICE and found.dtype == expected.dtype
    found, expected = (t.detach().cpu().double().nan_to_num() for t in (found, expected))
    assert (found - expected).abs().mean() <= 1e-2 * expected.abs().max()


def test_the_device_refuses_what_a_gpu_would():
    x = torch.tensor([1.0, 2.0], device=DEVICE)
    assert (x * torch.tensor(2.0))[torch.tensor([1])].tolist() == [4.0]
    for mistake in (lambda: x + torch.ones(2), lambda: torch.stack([x[0], torch.ones(())]), lambda: x.cpu()[x > 1]):
        with pytest.raises(RuntimeError, match="left on the CPU"):
            mistake()
    images = torch.ones(1, 4, 3, 3, device=DEVICE).contiguous(memory_format=torch.channels_last)
    with pytest.raises(RuntimeError, match="gaps"):
        torch.conv2d(images[:, :2], torch.ones(1, 2, 1, 1, device=DEVICE))
    for mistake in (x.double, x.numpy, lambda: torch.ones(1).double().to(DEVICE)):
        with pytest.raises((TypeError, RuntimeError), match=r"float64|numpy"):
            mistake()


@pytest.mark.parametrize("sigma", [None, 0.1, [0.1], torch.full((1, 1, 20, 27), 0.1, dtype=torch.float64)])
def test_cunet(sigma):
    agrees(lambda device: cp.CUNet(device=device)(noisy(sample(20, 27), 20).to(device), sigma))


def test_cunet_in_tiles(networks):
    def level(device):
        network = Networks(photo=networks.photo, tile=64).get("photo", device)
        return network.estimate_noise_map(network(noisy(sample(16, 80), 20)[:, :1].to(device)))

    agrees(level)


PHYSICS = {
    "periodic": lambda device: Blur(shake(), padding="circular", device=device),
    "open": lambda device: dinv.physics.Blur(shake(), padding="valid", device=device),
    "reflected": lambda device: Blur(shake(), padding="reflect", device=device),
    "reduced": lambda device: Downsampling((3, 32, 32), "pillow", 2, device=device),
    "holes": lambda device: dinv.physics.Inpainting((3, 32, 32), (sample(32) > 0.4).float().to(device), device=device),
    "grey": lambda device: dinv.physics.Decolorize(device=device),
}


@pytest.mark.parametrize(
    ("name", "noise"),
    [*((name, None) for name in PHYSICS), *((name, PhotonNoise(0.01)) for name in ("open", "reduced", "holes"))],
)
def test_curvpnp(networks, name, noise):
    y = noisy(PHYSICS[name](CPU).A(sample(32)), 5)

    def solve(device):
        model = cp.CurvPnP(networks.get("restoration", device), networks=networks, max_iter=2, noise=noise)
        return model(y.to(device), PHYSICS[name](device))

    agrees(solve)


@pytest.mark.parametrize("fidelity", [dinv.optim.L2(), dinv.optim.PoissonLikelihood(0.01, denormalize=True)])
def test_blind_hqs_by_optim_builder(networks, fidelity):
    def solve(device):
        prior = dinv.optim.PnP(networks.get("gaussian", device))
        iteration = cp.BlindHQS("annealed", networks=networks)
        model = dinv.optim.optim_builder(iteration, max_iter=2, prior=prior, data_fidelity=fidelity)
        return model.to(device)(noisy(sample(24), 5).to(device), PHYSICS["periodic"](device))

    agrees(solve)


def even(side=40):
    return noisy(sample(side), 8)


def photons():
    ramp = torch.linspace(5, 200, 96).expand(1, 1, 96, 96)
    return torch.poisson(ramp) / 255


def damaged():
    y = 0.4 * even()[:, :1]
    y[..., 5, 5], y[..., 20, 20], y[..., 30:33, 8:11] = torch.nan, 1.0, torch.nan
    return y


def clipped():
    y = (1.4 * even()).clamp(0, 1)
    y[..., :8, :] = 0  # a black bar
    return y


PICTURES = {
    "even": (even, {}),
    "photons": (photons, {}),
    "a given gain": (even, {"gain": 0.01}),
    "a given level": (even, {"sigma": torch.tensor(0.07, dtype=torch.float64), "strength": 1.2}),
    "8 bits, clipped": (lambda: (255 * clipped()).byte(), {}),
    "32 bits": (lambda: (1e6 * even()[:, :1]).int(), {}),
    "alpha": (lambda: torch.cat([even(), (sample(40)[:, :1] > 0.3).float()], 1), {"alpha": True}),
    "NaN and hot pixels": (damaged, {}),
}
TASKS = {"denoise": cp.denoise, "deblur": partial(cp.deblur, kernel=shake()), "upscale": partial(cp.upscale, factor=2)}


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("task", TASKS)
def test_restoring(networks, task, picture):
    y, options = PICTURES[picture][0](), PICTURES[picture][1] | {"networks": networks, "precision": None}
    agrees(lambda device: TASKS[task](y.to(device), **options))


@pytest.mark.parametrize("task", TASKS)
def test_a_picture_in_float64_stays_on_the_cpu(networks, task):
    x = TASKS[task](damaged().double(), networks=networks, device=DEVICE, fast=True)
    assert x.device == CPU and x.dtype == torch.float64 and x[..., 15, 15].isfinite().all()


def test_correlated_noise_in_linear_light():
    y = (255 * blurred(noisy(sample(40), 30), 1.2)).byte()
    agrees(lambda device: cp.deblur(y.to(device), "gaussian:1", linear=True, fast=True, precision=None))


@pytest.mark.parametrize("kernel", [shake()[0, 0], shake()[0].expand(3, 9, 9)])
def test_a_volume(networks, kernel):
    agrees(lambda device: cp.deblur(even(20)[:, None].to(device), kernel, networks=networks, precision=None))


@pytest.mark.parametrize("picture", ["even", "photons", "32 bits", "NaN and hot pixels"])
def test_estimate_noise_model(networks, picture):
    y = PICTURES[picture][0]()
    agrees(lambda device: cp.estimate_noise_model(y.to(device), networks).sigma)


def test_deblurring_finds_a_free_form_kernel():
    y, reports = noisy(Blur(shake(), padding="valid").A(sample(88)), 1).to(DEVICE), []
    x = cp.deblur(y, fast=True, report=reports.append)
    assert reports[0].blur == "free-form" and x.device == DEVICE and x.isfinite().all()


def test_estimate_kernel():
    y = noisy(Blur(named_kernel("gaussian:1.5")).A(sample(88)), 1)
    kernel = cp.estimate_kernel(y.to(DEVICE), "gaussian")
    assert kernel.device == DEVICE and kernel.shape[-1] > 1 and kernel.sum().item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("picture", ["even", "photons", "NaN and hot pixels"])
def test_dropout_deconvolution(picture):
    y, method = PICTURES[picture][0]().to(DEVICE), cp.DropoutDeconvolution(BRIEF)
    x = cp.deblur(y, shake(), method=method)
    assert x.device == DEVICE and x[..., 15, 15].isfinite().all()


def test_dropout_deconvolution_as_a_reconstructor():
    x = cp.DropoutDeconvolution(BRIEF)(even().to(DEVICE), PHYSICS["periodic"](DEVICE))
    assert x.device == DEVICE and x.isfinite().all()


@pytest.mark.parametrize(
    ("recipe", "kind"),
    [("gaussian", None), ("photo", None), ("paper", None), *(("restoration", kind) for kind in tasks.KINDS)],
)
def test_a_training_step(monkeypatch, recipe, kind):
    monkeypatch.setattr(run, "_VALIDATION_CROPS", 1)
    monkeypatch.setattr(tasks, "KINDS", {kind: tasks.KINDS.get(kind)})
    steps = 3 if recipe == "paper" else 1  # to reach its second stage
    trained = train([sample(48)[0]], None, recipe, size=TINY, steps=steps, patch=48, batch=2, device=DEVICE)
    assert all(weight.device == DEVICE and weight.isfinite().all() for weight in trained.parameters())
