"""Each stage alone."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from deepinv_curvpnp.capture.alpha import without_alpha
from deepinv_curvpnp.capture.bars import without_bars
from deepinv_curvpnp.capture.colour import as_grey, in_linear_light
from deepinv_curvpnp.capture.missing import filled_in
from deepinv_curvpnp.capture.problem import Problem, Result, solve_through
from deepinv_curvpnp.capture.saturation import with_saturation
from deepinv_curvpnp.capture.units import on_unit_scale

from .helpers import sample

CPU = torch.device("cpu")


def as_it_is(problem):
    return Result(problem.y, 0.1, 1, torch.full_like(problem.y, 0.01))


def test_units():
    y = (1000 * sample(16) + 200).to(torch.int16)
    simpler, undo = on_unit_scale((200, 1200), CPU, Problem(y))
    torch.testing.assert_close(simpler.y, sample(16), atol=1e-3, rtol=0)
    result = undo(as_it_is(simpler))
    assert result.x.equal(y) and result.sigma == pytest.approx(100) and result.uncertainty.mean() == pytest.approx(10)


def test_alpha():
    y = torch.cat([sample(16), (torch.arange(16) > 3).expand(1, 1, 16, 16)], 1)
    simpler, undo = without_alpha(Problem(y))
    assert simpler.y.equal(y[:, :3]) and simpler.missing.equal(y[:, 3:] == 0)
    x = undo(Result(0 * simpler.y, 0, 1)).x
    assert x[..., :4].equal(y[..., :4]) and x[:, 3].equal(y[:, 3]) and not x[:, :3, :, 4:].any()


def test_missing_pixels_are_mirrored():
    y, missing = sample(16), (torch.arange(16) < 4).expand(1, 1, 16, 16)
    filled = filled_in(Problem(y, missing=missing))[0].y
    assert filled[..., 4:].equal(y[..., 4:]) and filled[..., :4].equal(y[..., 5:9].flip(-1))


def test_grey():
    y = sample(16)[:, :1].repeat(1, 3, 1, 1)
    simpler, undo = as_grey(Problem(y))
    assert simpler.y.shape[1] == 1 and undo(as_it_is(simpler)).x.equal(y)
    assert as_grey(Problem(sample(16)))[0].y.shape[1] == 3


def test_bars():
    y = F.pad(sample(16), (3, 0, 5, 2))
    simpler, undo = without_bars(Problem(y, sigma=y[:, :1]))
    assert simpler.y.equal(sample(16)) and simpler.sigma.equal(sample(16)[:, :1])
    result = undo(as_it_is(simpler))
    assert result.x.equal(y) and (result.uncertainty > 0).equal(y > 0)


def test_linear_light():
    simpler, undo = in_linear_light(Problem(torch.full((1, 1, 2, 2), 0.5)))
    assert simpler.y.mean() == pytest.approx(0.2140, abs=1e-4) and undo(as_it_is(simpler)).x.mean() == pytest.approx(
        0.5
    )


def test_saturation():
    y = (1.5 * sample(32)).clamp_max(1)
    assert with_saturation(Problem(y))[0].saturated[y == 1].all()
    assert with_saturation(Problem(sample(32)))[0].saturated is None


def test_stages_are_undone_in_reverse():
    y = F.pad(255 * sample(16)[:, :1], (4, 4)).byte().repeat(1, 3, 1, 1)
    stages = [partial(on_unit_scale, (0, 255), CPU), as_grey, without_bars, in_linear_light]
    assert solve_through(stages, as_it_is, Problem(y)).x.equal(y)
