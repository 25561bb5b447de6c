"""Blur a sample photograph, restore it with the command line, and show both. Usage: before_after.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import data, io

from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.physics import named_kernel

folder, kernel = Path(sys.argv[1]), "motion:15,30"
folder.mkdir(exist_ok=True)
blurred = ndimage.convolve(data.astronaut().astype(float), named_kernel(kernel)[0, 0, :, :, None])[16:336, 64:448]
noisy = blurred + np.random.default_rng(0).normal(0, 5, blurred.shape)
io.imsave(folder / "blurred.png", noisy.clip(0, 255).round().astype(np.uint8))

words = ["deblur", str(folder / "blurred.png"), "--kernel", kernel, "-o", str(folder / "restored.png"), "--compare"]
print("curvpnp", *words)
if status := main([*words, "--overwrite"]):
    sys.exit(status)
print("Before and after:", folder / "restored.compare.png")
