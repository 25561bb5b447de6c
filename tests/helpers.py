import io
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from skimage import data

from deepinv_curvpnp.models import Layout
from deepinv_curvpnp.physics.filters import gaussian_filter

TINY = (Layout((4, 4, 4, 4), (1, 1, 1, 1)), Layout((8, 8, 8, 8), (1, 1, 1, 1)))


@cache
def _astronaut():
    return F.avg_pool2d(torch.from_numpy(data.astronaut()).permute(2, 0, 1)[None] / 255, 2)


def sample(height, width=None):
    """A clean colour photograph, without clipped pixels."""
    return 0.05 + 0.85 * _astronaut()[..., 20 : 20 + height, 80 : 80 + (width or height)].contiguous()


def noisy(x, level, seed=0):
    """Add white noise of level/255."""
    return x + level / 255 * torch.randn(x.shape, generator=torch.Generator().manual_seed(seed))


def psnr(a, b):
    return float(-10 * (a.detach().double() - b.detach().double()).square().mean().log10())


def shake():
    """An asymmetric 9x9 motion kernel."""
    kernel = torch.zeros(9, 9)
    kernel[1:8, 2], kernel[7, 2:8], kernel[4, 3:5] = 1.0, 0.6, 0.8
    return (kernel / kernel.sum())[None, None]


def cell(side=96):
    """A smooth, bright cell on a dark ground, on [0, 1]."""
    x = F.interpolate(torch.from_numpy(data.cell()[270:490, 320:540])[None, None] / 255, side, mode="area")
    return (x - x.min()) / (x.max() - x.min())


def stars(brightest=30000):
    """Sixteen points of 3,000 photons and more on a ground of 20, and their rows and columns."""
    rows, columns = 14 + 28 * torch.cartesian_prod(torch.arange(4), torch.arange(4)).T
    scene = torch.full((1, 1, 112, 112), 20.0)
    scene[0, 0, rows, columns] += torch.logspace(3.5, 4.3, 16)
    scene[0, 0, 42, 70] = brightest
    return scene, (rows, columns)


def blurred(x, std):
    return gaussian_filter(x, std, round(4 * std))


def jpeg(y):
    file = io.BytesIO()
    Image.fromarray((255 * y[0]).round().byte().permute(1, 2, 0).numpy()).save(file, "JPEG", quality=92)
    return torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)[None] / 255
