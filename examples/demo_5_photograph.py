"""
A photograph with real borders and camera noise
===============================================

A scene goes on past the frame, and a camera's noise is neither white nor even. The textbook model, periodic blur, rings
from the borders inwards. ``deblur`` solves for the scene beyond them too.
"""

import deepinv as dinv
import torch
from skimage import data
from torchvision.io import decode_jpeg, encode_jpeg
from torchvision.transforms.functional import gaussian_blur, to_tensor

from deepinv_curvpnp import CurvPnP, deblur
from deepinv_curvpnp.physics import Blur, named_kernel

torch.manual_seed(0)
scene, kernel = to_tensor(data.coffee())[None, :, 20:290, 150:440], named_kernel("motion:15,20")
light = Blur(kernel, padding="valid").A(scene)
grain = 0.04 * (light + 0.1).sqrt() * gaussian_blur(torch.randn_like(light), 5, 0.6)
y = decode_jpeg(encode_jpeg((255 * (light + grain)[0]).clamp(0, 255).byte(), quality=90))[None] / 255

periodic = CurvPnP()(y, Blur(kernel, padding="circular"))
result = deblur(y, kernel, report=lambda found: print(f"solved at a level of {255 * found.sigma:.1f}/255"))
dinv.utils.plot({"photograph": y, "periodic model": periodic, "deblur": result}, rescale_mode="clip", figsize=(12, 4.2))
