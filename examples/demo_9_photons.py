"""
A microscope's counts
=====================

The data is in a camera's own units, with photon noise and a hot pixel. None of that is given: ``deblur`` finds it,
keeps the light, and says what it found.
"""

import deepinv as dinv
import torch
from skimage import data

from deepinv_curvpnp import deblur
from deepinv_curvpnp.noise import PhotonNoise
from deepinv_curvpnp.physics import Blur, named_kernel

torch.manual_seed(0)
stain = torch.from_numpy(data.immunohistochemistry()[:204, 100:304, 2])[None, None] / 255
scene, psf = 100 + 400 * (1 - stain) ** 2, named_kernel("gaussian:1.5")
y = Blur(psf, noise_model=PhotonNoise(gain=2.0, sigma=3.0, offset=100.0))(scene).round()
y[..., 60, 80] = 65535

result = deblur(y, psf, value_range="auto", report=print)

truth = scene[..., 6:-6, 6:-6]
print(f"light above the offset: {(result - 100).sum() / (truth - 100).sum():.1%} of the truth's")
images = {"truth": truth, "counts": y, "deblur": result}
dinv.utils.plot({name: (image - 100) / 400 for name, image in images.items()}, rescale_mode="clip", figsize=(12, 4.4))
