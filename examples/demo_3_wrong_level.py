"""
A wrong noise level
===================

DPIR's schedule denoises at levels fixed in advance, so a guess that is too low leaves noise that the next data step
amplifies. CurvPnP measures the error of each iterate. Both use the same denoiser here.
"""

import deepinv as dinv
import matplotlib.pyplot as plt
import torch
from skimage import data
from torchvision.transforms.functional import to_tensor

from deepinv_curvpnp import CUNet, CurvPnP
from deepinv_curvpnp.physics import Blur, named_kernel

torch.manual_seed(0)
x, sigma = to_tensor(data.astronaut())[None, :, 64:192, 160:288], 0.03
physics = Blur(named_kernel("motion:13,30"), padding="circular", noise_model=dinv.physics.GaussianNoise(sigma))
y, denoiser, psnr = physics(x), CUNet(), dinv.metric.PSNR()

shares = [0.6, 0.8, 1.0, 1.25, 1.6]
results = {
    "DPIR's schedule": [dinv.optim.DPIR(share * sigma, denoiser)(y, physics) for share in shares],
    "CurvPnP": [CurvPnP(denoiser, sigma=share * sigma)(y, physics) for share in shares],
}

figure, (curves, *pictures) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
for panel, (name, images) in zip(pictures, results.items(), strict=True):
    curves.plot(shares, [psnr(image, x).item() for image in images], marker="o", label=name)
    panel.imshow(images[1][0].permute(1, 2, 0).clamp(0, 1))
    panel.set(title=f"{name}, told 20% low", xticks=[], yticks=[])
curves.axhline(psnr(CurvPnP(denoiser)(y, physics), x).item(), color="black", linestyle=":", label="told nothing")
curves.set(xlabel="level given / true level", ylabel="PSNR (dB)")
curves.legend()
plt.show()
