"""
A shaken photograph, with no kernel
===================================

``estimate_kernel`` needs neither the kernel's size nor a region to read it in. Its result is a filter for deepinv's
``Blur``, so any solver can use it. For a picture, ``deblur(y)`` does both steps.
"""

import deepinv as dinv
import torch
from skimage import data
from torchvision.transforms.functional import to_tensor

from deepinv_curvpnp import CurvPnP, estimate_kernel

torch.manual_seed(0)
shake = dinv.physics.generator.MotionBlurGenerator((21, 21), sigma=0.4).step(seed=3)["filter"]
y = dinv.physics.Blur(shake, noise_model=dinv.physics.GaussianNoise(0.005))(
    to_tensor(data.astronaut())[None, :, 20:296, 110:386]
)

kernel = estimate_kernel(y)
x = CurvPnP()(y, dinv.physics.Blur(kernel, padding="valid"))

dinv.utils.plot({"photograph": y, "restored": x}, rescale_mode="clip", figsize=(10, 5.2))
dinv.utils.plot({"true kernel": shake, "estimate": kernel}, figsize=(5, 2.8))
