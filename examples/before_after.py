"""Shake a sample photograph, and restore it with the command line, which is not given the kernel.

Usage: before_after.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import data, io

from deepinv_curvpnp.cli.main import main

folder, time = Path(sys.argv[1]), np.linspace(-1, 1, 400)
folder.mkdir(exist_ok=True)
path = np.histogram2d(5 * np.sin(2.5 * time) + 2 * time**2, 8 * time, 21, [[-10.5, 10.5]] * 2)[0]
kernel = ndimage.gaussian_filter(path, 0.5) / path.sum()
blurred = ndimage.convolve(data.astronaut().astype(float), kernel[..., None])[16:336, 64:448]
noisy = blurred + np.random.default_rng(0).normal(0, 2, blurred.shape)
io.imsave(folder / "shaky.png", noisy.clip(0, 255).round().astype(np.uint8))

words = ["deblur", str(folder / "shaky.png"), "-o", str(folder / "restored.png"), "--compare"]
print("curvpnp", *words)
if status := main([*words, "--overwrite"]):
    sys.exit(status)
print("Before and after:", folder / "restored.compare.png")
