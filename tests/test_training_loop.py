"""The restoration recipe: its tasks, and the loop that it trains."""

import pytest
import torch

from deepinv_curvpnp import CUNet, CurvPnP
from deepinv_curvpnp.optim.data_steps import PoissonStep
from deepinv_curvpnp.physics import Blur
from deepinv_curvpnp.training import LogErrorLoss
from deepinv_curvpnp.training.conditioning import condition
from deepinv_curvpnp.training.loop import UnrolledLoop
from deepinv_curvpnp.training.tasks import KINDS

from .helpers import TINY, psnr, sample, shake


@pytest.fixture
def loop():
    network = CUNet(None, size=TINY)
    condition(network, fresh=True)  # which starts near the identity
    return UnrolledLoop(network).train()


def draw(kind, channels=3):
    return KINDS[kind][1](torch.cat(sample(48, 96)[:, torch.arange(channels) % 3].split(48, -1)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_task_starts_near_its_target_and_trains_every_weight_with_no_other_network(monkeypatch, loop, kind):
    monkeypatch.setattr("deepinv_curvpnp.models.Networks.get", None)
    assert all(draw(kind, channels).target.isfinite().all() for channels in (1, 4))
    task = draw(kind)
    target, start = task.target, task.step.start()
    assert psnr(task.view(start), target) > 14 and target.max() < 1.01
    assert loop(start, task).shape == target.shape
    for one in loop.passes:  # a flip that was not undone would show
        assert psnr(one.image, one.noisy) > 25 and psnr(one.image, target) > psnr(one.image.flip(-2, -1), target)
    LogErrorLoss()(x=target, physics=task, model=loop).mean().backward()
    assert all(weight.grad.isfinite().all() for weight in loop.parameters()) and loop.log_constants.grad.all()


@pytest.mark.parametrize("kind", ["open borders", "saturation", "photon noise", "MRI"])
def test_training_runs_the_loop_that_inference_runs(loop, kind):
    task = draw(kind)
    loop.network.metadata["hqs"] = {name: value.item() for name, value in loop.loop_constants.items()}
    with torch.no_grad():
        result = loop(task.step.start(), task)
    solver = CurvPnP(loop.network, max_iter=len(loop.passes), tol=0)
    state = solver.fixed_point.iterator.begin(task.step.y, Blur(shake()), loop.network, data_step=task.step)
    with torch.no_grad():
        for _ in loop.passes:
            state = solver.fixed_point.iterator(state, None, solver.prior[0], {"lambda": 1}, task.step.y, None)
    assert len(loop.passes) == (6 if task.step.factor == 1 else 5)
    assert isinstance(task.step, PoissonStep) == (kind == "photon noise")
    assert psnr(result, task.view(state["est"][0] if task.step.creeps else state["v"])) > 70


def test_the_last_iteration_sends_gradients_to_the_first_estimate(loop):
    task = draw("open borders")
    start = task.step.start().requires_grad_()
    loop(start, task)
    (gradient,) = torch.autograd.grad((loop.passes[-1].image - task.target).square().sum(), start)
    assert gradient.isfinite().all() and gradient.abs().max() > 1e-4
