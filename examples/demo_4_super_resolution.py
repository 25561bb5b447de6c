"""
Super-resolution
================

The kernel named ``"pillow"`` reduces an image as Pillow and MATLAB do. For a file, use ``upscale``.
"""

import deepinv as dinv
import torch
from skimage import data
from torchvision.transforms.functional import to_tensor

from deepinv_curvpnp import CurvPnP
from deepinv_curvpnp.physics import Downsampling

torch.manual_seed(0)
x = to_tensor(data.astronaut())[None, :, 32:272, 104:344]
physics = Downsampling(filter="pillow", factor=3, noise_model=dinv.physics.GaussianNoise(0.02))
y = physics(x)

solution = CurvPnP().solve(y, physics)
print(f"level {solution.sigma_s.item():.4f}, {solution.iterations.item()} denoiser calls")

images = {"bicubic": torch.nn.functional.interpolate(y, scale_factor=3, mode="bicubic"), "CurvPnP": solution.image}
titled = {f"{name}, {dinv.metric.PSNR()(image, x).item():.1f} dB": image for name, image in images.items()}
dinv.utils.plot({"truth": x} | titled, rescale_mode="clip", figsize=(12, 4.4))
