"""Denoise, deblur and super-resolve images without knowing the noise level: a plugin for deepinv."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .models import CUNet
    from .optim import BlindHQS, CurvPnP, DropoutDeconvolution
    from .restore import deblur, denoise, estimate_kernel, estimate_noise_model, upscale

__all__ = [
    "BlindHQS",
    "CUNet",
    "CurvPnP",
    "DropoutDeconvolution",
    "deblur",
    "denoise",
    "estimate_kernel",
    "estimate_noise_model",
    "upscale",
]

# Names resolve on first use, so that `curvpnp --help` does not wait for torch.
_EXPORTS = {
    "models": ("CUNet",),
    "optim": ("BlindHQS", "CurvPnP", "DropoutDeconvolution"),
    "restore": ("deblur", "denoise", "estimate_kernel", "estimate_noise_model", "upscale"),
    "noise": (),
    "physics": (),
    "training": (),
    "benchmark": (),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name == module or name in names:
            found = import_module(f".{module}", __name__)
            return found if name == module else getattr(found, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_EXPORTS]
