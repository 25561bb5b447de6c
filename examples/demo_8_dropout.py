"""
Deconvolution without training data
===================================

An untrained network is fitted to this one image. The spread of its outputs shows where the result is unsure.
"""

import deepinv as dinv
import matplotlib.pyplot as plt
import torch
from skimage import data
from torchvision.transforms.functional import to_tensor

from deepinv_curvpnp import DropoutDeconvolution
from deepinv_curvpnp.physics import Blur, named_kernel

torch.manual_seed(0)
x = to_tensor(data.astronaut()).mean(0)[None, None, 72:168, 176:272]
physics = Blur(named_kernel("motion:9,30"), padding="circular", noise_model=dinv.physics.GaussianNoise(0.02))
y = physics(x)

posterior = DropoutDeconvolution().solve(y, physics)
print(f"level {posterior.sigma.item():.4f}, {posterior.steps.item()} steps")

psnr = dinv.metric.PSNR()
panels = {
    f"measurement, {psnr(y, x).item():.1f} dB": (y, "gray"),
    f"mean, {psnr(posterior.mean, x).item():.1f} dB": (posterior.mean, "gray"),
    "uncertainty": (posterior.uncertainty, "magma"),
    "true error": ((posterior.mean - x).abs(), "magma"),
}
figure, axes = plt.subplots(1, 4, figsize=(12, 3.4), layout="constrained")
for panel, (title, (image, colours)) in zip(axes, panels.items(), strict=True):
    panel.imshow(image[0, 0], cmap=colours)
    panel.set(title=title, xticks=[], yticks=[])
plt.show()
