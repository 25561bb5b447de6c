import deepinv as dinv
import pytest
import torch

from deepinv_curvpnp import BlindHQS, CUNet, CurvPnP, deblur
from deepinv_curvpnp.models import Networks
from deepinv_curvpnp.optim.data_steps import make_data_step, windowed
from deepinv_curvpnp.optim.symmetry import turn, turn_back
from deepinv_curvpnp.physics import Blur, Downsampling, bicubic_kernel, named_kernel

from .helpers import jpeg, noisy, psnr, sample, shake


@pytest.fixture
def problem():
    x, physics = sample(48), Blur(shake(), "circular")
    return x, noisy(physics.A(x), 7.65), physics


def build(denoiser, iterator=None, **options):
    defaults = {"prior": dinv.optim.PnP(denoiser), "data_fidelity": dinv.optim.L2()}
    return dinv.optim.optim_builder(iteration=iterator or BlindHQS(), **defaults | options)


def test_blind_is_as_good_as_told_and_a_low_level_costs_little(restoration, problem):
    x, y, physics = problem
    model = CurvPnP(restoration)
    solution, told = model.solve(y, physics), psnr(model(y, physics, sigma=0.03), x)
    assert solution.sigma_s.item() == pytest.approx(0.03, rel=0.08)
    assert solution.sigma_k.shape == (1, 6) and solution.sigma_k[0, 0] > 2 * solution.sigma_k[0, -1]
    assert psnr(solution.image, x) > max(told - 0.1, psnr(y, x) + 8)
    assert psnr(model(y, physics, sigma=0.8 * 0.03), x) > told - 0.6


def test_a_low_level_breaks_dpirs_schedule_and_not_the_annealed_one(gaussian, problem):
    x, y, physics = problem
    ours, theirs = (
        [psnr(model(sigma)(y, physics), x) for sigma in (0.03, 0.024)]
        for model in (lambda s: CurvPnP(gaussian, sigma=s), lambda s: dinv.optim.DPIR(s, gaussian))
    )
    assert ours[0] > theirs[0] - 0.3 and ours[1] > theirs[1] + 2


def test_the_builder_and_stock_physics_give_the_same(restoration, problem):
    _, y, physics = problem
    expected = CurvPnP(restoration, max_iter=2)(y, physics)
    for stock in (dinv.physics.Blur(shake(), "circular"), dinv.physics.BlurFFT((3, 48, 48), shake())):
        torch.testing.assert_close(build(restoration, max_iter=2)(y, stock), expected)


def test_the_paper_verbatim(gaussian, problem):
    _, y, physics = problem
    v, sigma = y, 50 / 255
    for _ in range(3):
        z = physics.prox_l2(v, y, sigma**2 / (0.37 * gaussian.estimate_noise(y) ** 2))
        sigma = gaussian.estimate_noise(z)
        v = gaussian(z, 1.2 * sigma)
    assert psnr(CurvPnP(gaussian, "paper", max_iter=3)(y, physics), v) > 70
    # With the first iterate as the truth, the second is already worse.
    first = CurvPnP(gaussian, "paper", max_iter=1)(y, physics)
    stopped = CurvPnP(gaussian, "paper").solve(y, physics, stop_on=first)
    assert stopped.image.equal(first) and stopped.iterations.item() == 2


def test_a_denoiser_without_an_estimator(gaussian, problem):
    class Plain(dinv.models.Denoiser):
        def forward(self, x, sigma):
            calls.append(sigma)
            return gaussian(x, sigma)

    calls, (x, y, physics) = [], problem
    assert psnr(build(Plain())(y, physics), x) == pytest.approx(psnr(CurvPnP(gaussian)(y, physics), x), abs=0.1)
    assert len(calls) == 8


def test_each_image_stops_on_its_own_and_then_costs_nothing(restoration):
    physics, batches = Blur(shake(), "circular"), []
    y = torch.cat([noisy(physics.A(sample(32)), 10), torch.full((1, 3, 32, 32), 0.5)])
    with restoration.denoiser.register_forward_hook(lambda _, inputs, __: batches.append(len(inputs[1]))):
        state, _ = build(restoration).fixed_point(y, physics)
    assert state["iterations"][1] == 2 < state["iterations"][0] <= 12
    assert sum(batches) == state["iterations"].sum()
    assert psnr(state["est"][0][:1], build(restoration)(y[:1], physics)) > 60


def test_the_loop_stops_when_its_error_settles_but_not_while_holes_fill(restoration):
    x, physics = sample(48), Downsampling(filter="pillow", factor=2)
    y = noisy(physics.A(x), 5)
    early, whole = (CurvPnP(restoration, tol=tol).solve(y, physics) for tol in (None, 0))
    assert (early.iterations, whole.iterations) == (4, 5) and psnr(early.image, x) > psnr(whole.image, x) - 0.1
    holes = dinv.physics.Inpainting(x.shape[1:], 0.4)
    assert CurvPnP(restoration).solve(holes.A(noisy(x, 5)), holes).iterations == 6


def test_over_relaxation_gains_on_a_blurred_jpeg(monkeypatch):
    x = sample(96)
    y, x = jpeg(noisy(Blur(named_kernel("motion:15,0")).A(x), 1)), x[..., 8:-8]
    relaxed = deblur(y, "motion:15,0")
    monkeypatch.setattr("deepinv_curvpnp.optim.schedules._RELAXATION", 1.0)
    assert psnr(relaxed, x) > psnr(deblur(y, "motion:15,0"), x) + 0.03


@pytest.mark.parametrize("padding", ["valid", "reflect", "replicate", "constant"])
def test_other_borders_come_close_to_periodic_ones(restoration, padding):
    x, inner, model = sample(64), (..., slice(14, -14), slice(14, -14)), CurvPnP(restoration, max_iter=4)
    ours, periodic = (model(noisy(p.A(x), 7.65), p) for p in (Blur(shake(), padding), Blur(shake(), "circular")))
    assert psnr(ours[inner], x[inner]) > psnr(periodic[inner], x[inner]) - 0.8


def test_the_start_does_not_tie_opposite_borders_together():
    x, physics = torch.linspace(0, 1, 48).expand(1, 1, 48, 48), Blur(shake())
    start = make_data_step(noisy(physics.A(x), 7.65), physics, torch.tensor(0.03), Networks()).start()
    assert (start - x).mean(2).abs().max() < 0.15


@pytest.mark.parametrize("factor", [1, 2])
def test_a_data_step_in_windows_equals_the_whole(monkeypatch, factor):
    x, physics = sample(170), Downsampling(filter=shake(), factor=factor, padding="valid")
    step, alpha = make_data_step(physics.A(x), physics, torch.tensor(0.0), Networks()), torch.tensor(0.01)
    step._margin_level *= 0  # each window draws its own noise
    v = noisy(x, 10)
    whole = step(v, alpha, 0)
    for name, value in {"_LARGEST_WHOLE": 0, "_WINDOW": 50, "_CONTEXT": 20}.items():
        monkeypatch.setattr(windowed, name, value)
    assert psnr(step(v, alpha, 0), whole) > 55


def test_a_start_in_windows_restores_as_well_as_the_whole(monkeypatch):
    x, physics = sample(170)[:, :1], Blur(shake())
    y, model = noisy(physics.A(x), 3), CurvPnP(max_iter=3)
    whole = psnr(model(y, physics)[..., 4:-4, 4:-4], x[..., 4:-4, 4:-4])
    for name, value in {"_LARGEST_WHOLE": 0, "_WINDOW": 60, "_CONTEXT": 24}.items():
        monkeypatch.setattr(windowed, name, value)
    assert psnr(model(y, physics)[..., 4:-4, 4:-4], x[..., 4:-4, 4:-4]) > whole - 0.15  # in tiny windows


def test_super_resolution_takes_five_calls_at_most(restoration):
    x, physics = sample(48), dinv.physics.Downsampling((3, 48, 48), bicubic_kernel(3), 3)
    y = noisy(physics.A(x), 5)
    solution = CurvPnP(restoration).solve(y, physics)
    assert solution.iterations.item() <= 5
    assert psnr(solution.image, x) > psnr(torch.nn.functional.interpolate(y, 48, mode="bicubic"), x) + 1


@pytest.mark.parametrize("kind", [dinv.physics.Demosaicing, lambda size: dinv.physics.Inpainting(size, 0.5)])
def test_masks_with_a_named_denoiser(restoration, kind):
    x, physics = sample(32), kind((3, 32, 32))
    y = physics.A(noisy(x, 5))
    assert psnr(CurvPnP(restoration)(y, physics), x) > 30
    assert psnr(CurvPnP(restoration, sigma=5 / 255)(y, physics), x) > 30


def test_any_linear_physics_beats_its_pseudo_inverse(restoration):
    x, physics = sample(24)[:, :1], dinv.physics.CompressedSensing(300, (1, 24, 24))
    y = physics.A(x)
    assert psnr(CurvPnP(restoration, sigma=0)(y, physics), x) > psnr(physics.A_dagger(y), x) + 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data_fidelity": None}, "L2"),
        ({"data_fidelity": dinv.optim.L2(0.03)}, "sigma=1"),
        ({"prior": None}, "PnP"),
        ({"anderson_acceleration": True}, "Anderson"),
        ({"DEQ": True}, "DEQ"),
    ],
)
def test_a_set_up_that_would_ignore_y_or_lose_the_state_is_an_error(tiny, problem, options, message):
    with pytest.raises(ValueError, match=message):
        build(tiny, max_iter=2, **options)(*problem[1:])


def test_bad_input_is_named(tiny, problem):
    _, y, physics = problem
    for message, (data, operator) in {
        "NaN": (y * torch.nan, physics),
        r"\(B, C, H, W\)": (y[0], physics),
        r"\(B, H, W, C\)": (y.permute(0, 2, 3, 1), physics),
        "the physics gives": (y, dinv.physics.BlurFFT((3, 32, 32), shake())),
        "255": (255 * y, physics),
        "sums to zero": (y, Blur(shake() - shake().mean())),
        "larger than the image": (y[..., :8, :], physics),
    }.items():
        with pytest.raises(ValueError, match=message):
            CurvPnP(tiny)(data, operator)
    with pytest.raises(ValueError, match="sigma"):
        CurvPnP(tiny, sigma=25)(y, physics)
    with pytest.raises(ValueError, match="noise_estimator"):
        BlindHQS(noise_estimator=CUNet("restoration"))


def test_a_denoiser_that_returns_nan_is_an_error(problem):
    with pytest.raises(ValueError, match="NaN"):
        CurvPnP(lambda x, sigma: x * torch.nan, max_iter=1)(*problem[1:])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_constant_and_noise_free_images(restoration, dtype):
    x, physics = torch.cat([torch.zeros(1, 3, 24, 24), torch.ones(1, 3, 24, 24), sample(24)]), Blur(shake())
    result = CurvPnP(restoration, max_iter=3)(physics.A(x).to(dtype), physics)
    assert result.dtype == dtype and result.isfinite().all() and psnr(result[:2], x[:2]) > 40


def test_metrics_dinv_test_and_the_progress_bar(restoration, problem, capsys):
    x, y, physics = problem
    result, metrics = CurvPnP(restoration, max_iter=2, show_progress_bar=True)(y, physics, x_gt=x, compute_metrics=True)
    assert "2/2" in capsys.readouterr().err
    assert metrics["psnr"][0][-1] == pytest.approx(psnr(result, x), abs=1e-3) and len(metrics["sigma_k"][0]) == 2
    loader = torch.utils.data.DataLoader(dinv.datasets.TensorDataset(x=x, y=y, use_dict_output=True))
    for model in (CurvPnP(restoration, max_iter=2), build(restoration, max_iter=2)):
        assert dinv.test(model, loader, physics, verbose=False)["PSNR"] == pytest.approx(psnr(result, x), abs=1e-3)


@pytest.mark.parametrize("padding", ["circular", "valid"])
def test_unfolded_gradients_reach_lambda_and_the_denoiser(tiny, padding):
    x, physics = sample(24), Blur(shake(), padding)
    for model in (CurvPnP(tiny, max_iter=2, unfold=True), build(tiny, max_iter=2, unfold=True)):
        model.zero_grad()
        (model(noisy(physics.A(x), 5), physics) - x).square().mean().backward()
        for gradient in (model.params_algo["lambda"][0].grad, tiny.denoiser.head.weight.grad):
            assert gradient.isfinite().all() and gradient.abs().sum() > 0


def test_the_denoiser_is_part_of_the_module(tiny):
    assert "denoiser.denoiser.head.weight" in CurvPnP(tiny).state_dict()
    assert CurvPnP(tiny).to("meta").prior[0].denoiser.denoiser.head.weight.is_meta


def test_a_given_start_is_used_only_when_asked(tiny, problem):
    x, y, physics = problem
    assert build(tiny, max_iter=1)(y, physics, init=x).equal(build(tiny, max_iter=1)(y, physics))
    kept = build(tiny, BlindHQS(keep_init=True), max_iter=1)(y, physics, init=x)
    assert kept.equal(CurvPnP(tiny, max_iter=1)(y, physics, init=x))
    assert not kept.equal(build(tiny, max_iter=1)(y, physics))


def test_an_iteration_reads_no_value_when_nothing_can_stop_it(tiny, problem):
    iterator, (_, y, _), physics = BlindHQS(), problem, Blur(shake())
    state = iterator(
        iterator.begin(y, physics, tiny), dinv.optim.L2(), dinv.optim.PnP(tiny), {"lambda": 1.0}, y, physics
    )
    with torch.profiler.profile() as profile:
        iterator(state, dinv.optim.L2(), dinv.optim.PnP(tiny), {"lambda": 1.0}, y, physics)
    calls = [event.name for event in profile.events()]
    assert calls.count("aten::is_nonzero") == 1  # the look for flat regions, which only a CPU takes
    assert "aten::nonzero" not in calls


def test_the_symmetries_are_all_different_and_undone():
    x = torch.rand(1, 1, 3, 3)
    assert len({tuple(turn(x, k).flatten().tolist()) for k in range(8)}) == 8
    assert all(turn_back(turn(x, k), k).equal(x) for k in range(12))
