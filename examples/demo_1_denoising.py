"""
Blind denoising
===============

C-UNet reads the noise level, makes a rough estimate, and takes its curvature to guide the denoiser.
"""

import deepinv as dinv
import torch
from skimage import data
from torchvision.transforms.functional import to_tensor

from deepinv_curvpnp import CUNet

torch.manual_seed(0)
x = to_tensor(data.astronaut())[None, :, 32:288, 96:352]
y = x + 30 / 255 * torch.randn_like(x)

with torch.no_grad():
    parts = CUNet().decompose(y)  # CUNet()(y) gives parts.image alone

psnr = dinv.metric.PSNR()
dinv.utils.plot(
    {
        f"noise 30, {psnr(y, x).item():.1f} dB": y,
        f"rough, level {255 * parts.sigma.item():.1f}": parts.rough,
        "curvature": 8 * parts.curvature.abs().mean(1, keepdim=True).sqrt(),
        f"result, {psnr(parts.image, x).item():.1f} dB": parts.image,
    },
    rescale_mode="clip",
    figsize=(12, 3.4),
)
