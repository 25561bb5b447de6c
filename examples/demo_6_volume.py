"""
A microscope's stack
====================

``deblur`` deconvolves a volume in three dimensions, and finds its photon noise.
"""

import deepinv as dinv
import torch

from deepinv_curvpnp import deblur
from deepinv_curvpnp.benchmark.volumes import specimen
from deepinv_curvpnp.physics import Blur, microscope_kernel

torch.manual_seed(0)
psf = microscope_kernel(aperture=1.1, wavelength=520, pixel=0.1, step=0.3, confocal=True)
scene = 100 * specimen((30, 60, 60), seed=2)
counts = torch.poisson(Blur(psf, use_fft=True).A(scene).relu())
sharp = deblur(counts, psf, value_range="auto", report=lambda found: print(found.noise))

# %%
# The brightest voxel along each line of sight, from above and, below that, from the side.

volumes = {"truth": scene[..., 5:-5, 6:-6, 6:-6], "counts": counts, "deblur": sharp}
views = {name: torch.cat([volume.amax(2), volume.amax(3)], 2) / 100 for name, volume in volumes.items()}
dinv.utils.plot(views, rescale_mode="clip", figsize=(9, 4.5))
