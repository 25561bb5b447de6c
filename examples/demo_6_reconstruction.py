"""
MRI and CT
==========

The same call restores any linear measurement. It is told neither the noise level nor the units.
"""

import deepinv as dinv
import torch
from skimage import data, transform

from deepinv_curvpnp import CurvPnP

torch.manual_seed(0)
x = torch.from_numpy(transform.resize(data.shepp_logan_phantom(), (96, 96))).float()[None, None]
model, psnr, images = CurvPnP(), dinv.metric.PSNR(), {}

# %%
# An MRI image has a real and an imaginary channel, and a phase of its own. The sinogram is in pixel lengths.

phase = torch.linspace(0, 3, 96)[:, None]
mask = dinv.physics.generator.GaussianMaskGenerator((2, 96, 96), acceleration=3).step()["mask"]
mri = dinv.physics.MRI(mask, noise_model=dinv.physics.GaussianNoise(0.02))
y = mri(x * torch.stack([phase.cos(), phase.sin()]))
images["MRI, zero-filled"] = mri.A_adjoint(y).norm(dim=1, keepdim=True)
images["MRI, CurvPnP"] = model(y, mri).norm(dim=1, keepdim=True)

ct = dinv.physics.Tomography(angles=40, img_width=96, normalize=False, noise_model=dinv.physics.GaussianNoise(0.5))
y = ct(x)
solution = model.solve(y, ct)
images |= {"CT, back-projected": ct.A_dagger(y, fbp=True), "CT, CurvPnP": solution.image}
print(f"The sinogram's noise level is 0.5, and {solution.sigma_s.item():.2f} was found.")

titled = {f"{name}\n{psnr(image, x).item():.1f} dB": image for name, image in images.items()}
dinv.utils.plot(titled, rescale_mode="clip", figsize=(12, 3.6))
