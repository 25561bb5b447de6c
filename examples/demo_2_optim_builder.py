"""
Deblurring with optim_builder
=============================

``BlindHQS`` is an ordinary deepinv iterator. No noise level appears below, except to make the measurement.
"""

import deepinv as dinv
import matplotlib.pyplot as plt
import torch
from skimage import data
from torchvision.transforms.functional import to_tensor

from deepinv_curvpnp import BlindHQS, CUNet
from deepinv_curvpnp.physics import Blur, named_kernel

torch.manual_seed(0)
x = to_tensor(data.chelsea())[None, :, 40:232, 130:386]
physics = Blur(named_kernel("motion:17,60"), padding="circular", noise_model=dinv.physics.GaussianNoise(0.02))
y = physics(x)

model = dinv.optim.optim_builder(
    iteration=BlindHQS(), prior=dinv.optim.PnP(CUNet("restoration")), data_fidelity=dinv.optim.L2(), max_iter=6
)
result, metrics = model(y, physics, x_gt=x, compute_metrics=True)
dinv.utils.plot({"truth": x, "measurement": y, "result": result}, rescale_mode="clip", figsize=(12, 3.4))

# %%
# The noise levels are in the loop's state.

with torch.no_grad():
    state, _ = model.fixed_point(y, physics)
print(f"sigma_s = {state['sigma_s'].item():.4f}")

curves = {
    "PSNR (dB)": metrics["psnr"][0][1:],
    "relative change": metrics["residual"][0],
    "sigma_k": state["sigma_k"][0],
}
figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
for panel, (title, values) in zip(axes, curves.items(), strict=True):
    panel.plot(range(1, len(values) + 1), values, marker="o")
    panel.set(title=title, xlabel="iteration")
plt.show()
