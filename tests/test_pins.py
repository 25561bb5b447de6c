"""The PSNR of each task through each interface, in float32. A pin moves only upwards, or with its reason."""

import deepinv as dinv
import numpy as np
import pytest
import torch
from PIL import Image

from deepinv_curvpnp import BlindHQS, CUNet, CurvPnP, deblur, denoise, upscale
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.physics import Blur, Downsampling

from .helpers import noisy, psnr, sample, shake

TOLERANCE = 0.05
PINS = {
    ("denoise", "module"): 31.05,
    ("denoise", "optim_builder"): 30.66,
    ("denoise", "CurvPnP"): 30.68,
    ("denoise", "function"): 30.93,
    ("denoise", "command"): 30.92,
    ("deblur", "optim_builder"): 30.45,
    ("deblur", "CurvPnP"): 30.57,
    ("deblur", "annealed"): 30.52,
    ("deblur", "paper"): 29.94,
    ("deblur", "function"): 29.10,
    ("deblur", "command"): 29.10,
    ("upscale", "optim_builder"): 29.49,
    ("upscale", "CurvPnP"): 29.49,
    ("upscale", "function"): 29.31,
    ("upscale", "command"): 29.31,
}


def problem(task, padding):
    """The truth under the measurement, the measurement in 8 bits, and the physics."""
    x = sample(56)
    physics, level = {
        "denoise": (dinv.physics.Denoising(), 20),
        "deblur": (Blur(shake(), padding), 5),
        "upscale": (Downsampling(filter="pillow", factor=2, padding=padding), 5),
    }[task]
    y = (255 * noisy(physics.A(x), level)).round().clamp(0, 255) / 255
    return (x[..., 4:-4, 4:-4] if padding == "valid" and task != "denoise" else x), y, physics


def by_command(task, y, folder):
    Image.fromarray((255 * y[0]).round().byte().permute(1, 2, 0).numpy()).save(folder / "in.png")
    np.save(folder / "kernel.npy", shake()[0, 0].numpy())
    more = {"denoise": [], "deblur": ["--kernel", str(folder / "kernel.npy")], "upscale": ["--factor", "2"]}[task]
    files = [str(folder / "in.png"), "-o", str(folder / "out.png")]
    assert main([task, *files, *more, "--precision", "float32", "--device", "cpu", "-q"]) == 0
    return torch.from_numpy(np.array(Image.open(folder / "out.png"))).permute(2, 0, 1)[None] / 255


def by_function(task, y):
    function, *more = {"denoise": [denoise], "deblur": [deblur, shake()], "upscale": [upscale, 2]}[task]
    return function(y, *more, precision=None, device="cpu")


def by_builder(y, physics):
    prior = dinv.optim.PnP(CUNet("restoration"))
    return dinv.optim.optim_builder(BlindHQS(), 4, prior=prior, data_fidelity=dinv.optim.L2())(y, physics)


@torch.no_grad()
def measure(task, interface, folder=None):
    x, y, physics = problem(task, "valid" if interface in ("function", "command") else "circular")
    result = {
        "module": lambda: CUNet()(y),
        "optim_builder": lambda: by_builder(y, physics),
        "CurvPnP": lambda: CurvPnP()(y, physics),
        "annealed": lambda: CurvPnP("gaussian")(y, physics),
        "paper": lambda: CurvPnP("gaussian", "paper")(y, physics),
        "function": lambda: by_function(task, y),
        "command": lambda: by_command(task, y, folder),
    }[interface]()
    return psnr(result, x)


@pytest.mark.parametrize(("task", "interface"), PINS)
def test_the_result_is_pinned(task, interface, tmp_path):
    assert measure(task, interface, tmp_path) == pytest.approx(PINS[task, interface], abs=TOLERANCE)


@pytest.mark.parametrize("fault", ["flipped kernel", "halved lambda", "skipped iteration"])
def test_a_fault_in_the_loop_breaks_a_pin(monkeypatch, fault):
    iterate, calls = BlindHQS.forward, []

    def faulty(self, X, fidelity, prior, params, y, physics, **kwargs):
        calls.append(fault)
        if fault == "skipped iteration" and len(calls) == 2:
            return X
        if fault == "halved lambda":
            params = params | {"lambda": params["lambda"] / 2}
        if fault == "flipped kernel":
            physics = Blur(physics.filter.flip(-2, -1), physics.padding)
        return iterate(self, X, fidelity, prior, params, y, physics, **kwargs)

    monkeypatch.setattr(BlindHQS, "forward", faulty)
    assert abs(measure("deblur", "optim_builder") - PINS["deblur", "optim_builder"]) > TOLERANCE
