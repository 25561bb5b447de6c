"""
Other physics, other solvers
============================

CurvPnP takes any linear physics, and finds the noise level itself.
"""

import deepinv as dinv
import torch
from skimage import data
from torchvision.transforms.functional import to_tensor

from deepinv_curvpnp import CUNet, CurvPnP
from deepinv_curvpnp.physics import Blur, named_kernel

torch.manual_seed(0)
x, sigma = to_tensor(data.astronaut())[None, :, 64:192, 160:288], 0.02
noise, psnr, images = dinv.physics.GaussianNoise(sigma), dinv.metric.PSNR(), {}

for name, physics in {
    "Bayer mosaic": dinv.physics.Demosaicing((3, 128, 128), noise_model=noise),
    "most pixels missing": dinv.physics.Inpainting((3, 128, 128), mask=0.4, noise_model=noise),
}.items():
    y = physics(x)
    result = CurvPnP()(y, physics)
    images |= {name: y, f"{psnr(result, x).item():.1f} dB": result}
dinv.utils.plot(images, rescale_mode="clip", figsize=(12, 3.4))

# %%
# C-UNet is a deepinv denoiser, so it is a prior for deepinv's own algorithms.

physics = Blur(named_kernel("disk:3"), padding="circular", noise_model=noise)
y, denoiser, fidelity = physics(x), CUNet(), dinv.optim.L2()
solvers = {
    "DPIR": dinv.optim.DPIR(sigma, denoiser),
    "ADMM": dinv.optim.ADMM(fidelity, dinv.optim.PnP(denoiser), stepsize=15.0, sigma_denoiser=0.04, max_iter=15),
    "DiffPIR": dinv.sampling.DiffPIR(denoiser, fidelity, sigma=sigma, max_iter=30, zeta=0.9, device="cpu"),
}
results = {"blurred": y} | {name: solver(y, physics) for name, solver in solvers.items()}
titled = {f"{name}, {psnr(image, x).item():.1f} dB": image for name, image in results.items()}
dinv.utils.plot(titled, rescale_mode="clip", figsize=(12, 3.4))
