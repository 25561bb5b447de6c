"""Users' own networks and data steps, keywords, and conversions."""

import deepinv as dinv
import pytest
import torch

from deepinv_curvpnp import BlindHQS, CUNet, CurvPnP, DropoutDeconvolution, deblur, denoise, upscale
from deepinv_curvpnp.models import Networks, networks
from deepinv_curvpnp.optim import DataStep
from deepinv_curvpnp.physics import Blur, Downsampling

from .helpers import noisy, sample, shake


def build(denoiser, **options):
    return dinv.optim.optim_builder(
        BlindHQS(**options), 2, prior=dinv.optim.PnP(denoiser), data_fidelity=dinv.optim.L2()
    )


def test_with_the_users_networks_no_shipped_file_is_read(tiny, monkeypatch, tmp_path):
    def refuse(*args):
        raise LookupError

    tiny.save(path := tmp_path / "own.safetensors")
    own, y, physics = Networks(gaussian=tiny, photo=path, restoration=tiny), noisy(sample(24), 10), Blur(shake())
    monkeypatch.setattr(networks, "_shipped", refuse)
    monkeypatch.setattr("deepinv_curvpnp.models.weights.SHIPPED", ())
    for call in (
        lambda **o: denoise(y, strength=3, **o),
        lambda **o: deblur(y, shake(), **o),
        lambda **o: upscale(y, 2, **o),
        lambda **o: CurvPnP(**o)(y, physics),
        lambda **o: build(dinv.models.MedianFilter(), **o)(y, physics),
    ):
        assert call(networks=own).isfinite().all()
        with pytest.raises((LookupError, FileNotFoundError)):
            call()


def test_a_data_step_and_a_denoiser_of_the_users_own():
    class Average(DataStep):
        def start(self):
            return 0 * self.y

        def __call__(self, v, alpha, k):
            return (self.y + alpha * v) / (1 + alpha)

    class Halving(torch.nn.Module):
        loop_constants = {"lambda": 3.0, "sigma_0": 0.1}  # noqa: RUF012

        def denoise_adaptively(self, x, rule):
            return x / 2, torch.full((len(x), 1, 1, 1), 0.1)

    y = sample(8)
    result = CurvPnP(Halving(), max_iter=1)(y, dinv.physics.Denoising(), data_step=Average(y, torch.tensor(0.1)))
    torch.testing.assert_close(result, y / 8)


def test_no_keyword_is_swallowed(tiny):
    y, physics = sample(16), Blur(shake(), "circular")
    for model in (CurvPnP(tiny, max_iter=1), build(tiny), DropoutDeconvolution(steps=1)):
        with pytest.raises(TypeError, match="sigam"):
            model(y, physics, sigam=0.1)
    assert build(tiny)(y, physics, update_parameters=True).equal(build(tiny)(y, physics))
    with pytest.raises(TypeError, match="sigam"):
        tiny(y, sigam=0.1)
    for operator in (physics, Downsampling(filter=shake(), factor=1)):
        with pytest.raises(TypeError, match="filter"):
            operator.prox_l2(y, y, 1.0, filter=shake())
        assert operator.prox_l2(y, y, 1.0, solver="CG", verbose=False).equal(operator.prox_l2(y, y, 1.0))


def test_a_built_model_converts_its_prior(tiny):
    y, physics, model = sample(16), Blur(shake(), "circular"), build(tiny)
    single = model(y, physics)
    double = model.double()(y.double(), Blur(shake().double(), "circular"))
    assert double.dtype == tiny.denoiser.head.weight.dtype == torch.float64
    torch.testing.assert_close(double.float(), single, atol=1e-4, rtol=0)
    assert model.float().to("cpu")(y, physics).equal(single)
    moved = build(CUNet(None, size="small")).to("meta")
    assert next(moved.fixed_point.iterator._convert(moved.prior[0], y.to("meta")).parameters()).is_meta
