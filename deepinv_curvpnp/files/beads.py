"""What a kernel that was photographed or plotted has besides the blur."""

import warnings

import numpy as np

from .errors import Refusal

_LEAST_SIDE = 7  # a smaller kernel has too little border to show a background
_STANDS_OUT = 10  # how many times the background's noise a bead's peak is above it
_NEGLIGIBLE = 0.01  # a background with less of the light changes a result by about 0.1 dB or less
_EVEN = 0.1  # the share by which an offset may vary
_MEASURED = 1e-4  # of the peak: noise that is more than a computed kernel's rounding
_TINTED = 0.1  # of the peak: how far a camera's offsets may differ between channels
_HUE_CHANGE = 0.25  # the share of a picture that one tint does not explain: a lens's colour fringes stay below it
_ON_MAP = 2  # of 255: how far rounding moves a colour from its map


def without_background(whole: np.ndarray) -> np.ndarray:
    """A kernel less any even level on which it stands, as a camera's offset is, and less the noise around it.

    Of a stack, the level is read in the plane that is in focus, where no light reaches the corners.
    """
    kernel = whole if whole.ndim == 2 else whole[whole.max((1, 2)).argmax()]
    if min(kernel.shape) < _LEAST_SIDE:
        return whole
    radius = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, side) for side in kernel.shape), indexing="ij"))
    middle, far = np.quantile(radius, (0.5, 0.75))
    border, corners = kernel[radius >= middle], kernel[radius >= far]
    level = np.median(corners)
    spread, peak = _deviation(corners - level), kernel.max() - level
    noise = _deviation((kernel - kernel[::-1, ::-1])[radius >= far]) / np.sqrt(2)  # a computed kernel has none
    error = 3 * 1.25 * noise / np.sqrt(len(corners))  # three standard errors of a median
    if (
        abs(level) <= error
        or abs(level) * kernel.size <= _NEGLIGIBLE * abs(kernel.sum())
        or peak <= _STANDS_OUT * spread
    ):
        return whole
    # A kernel's own wings go on falling towards the corners, and an offset does not.
    fall, slight = abs(np.median(kernel[(radius >= middle) & (radius < far)]) - level), _EVEN * abs(level)
    if fall > max(min(2 * error, 3 * slight), min(slight, _EVEN**2 * peak)) or spread > max(2 * noise, slight):
        if noise > _MEASURED * peak:
            warnings.warn(
                f"The kernel still falls at its edge, where it is {level:.4g}. If that is a camera's offset, subtract "
                "it, or crop the bead with a wider margin so that it can be measured.",
                stacklevel=2,
            )
        return whole

    from scipy import ndimage

    level = border[np.abs(border - level) <= 4 * noise].mean() if fall <= 2 * error and noise else level
    bead = whole - level
    # Its light is what stands above the noise when averaged over 3x3, and is joined to a pixel that surely does.
    lit = ndimage.uniform_filter(bead, 3, mode="constant") > 2 * noise / 3 ** (whole.ndim / 2)
    lit = ndimage.binary_propagation(bead > 5 * noise, mask=lit)
    warnings.warn(f"The kernel stands on an offset of {level:.4g}, which was removed.", stacklevel=2)
    return np.where(lit, bead.clip(min=0), 0)


def _deviation(values: np.ndarray) -> float:
    """The standard deviation about 0, by the median, so that a few bright pixels do not count."""
    return 1.4826 * float(np.median(np.abs(values)))


def check_not_plotted(colours: np.ndarray) -> None:
    """Refuse a (channels, h, w) picture of a kernel whose brightness is not the kernel's values."""
    grey = colours.mean(0)
    if len(colours) == 3 and (colours != colours[:1]).any() and _is_false_colour(colours.reshape(3, -1).T):
        raise Refusal(
            "It is in false colour, as a plot is, and its colours are not its values: save it in grey, "
            "or as .npy if each channel has a blur of its own."
        )
    if is_light(grey):
        raise Refusal(
            "It is dark on a light ground, but a kernel's zeros must be black: invert it, or if it is a plot with "
            "margins, save the values themselves."
        )
    if len(np.unique(grey)) > 3 and all(_repeats(lines) for lines in (grey, grey.T)):
        raise Refusal("It is enlarged, as a plot is, with each value a block of pixels: save one pixel a value.")


def is_light(grey: np.ndarray) -> bool:
    """Whether a picture is dark marks on a light ground."""
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    return bool(np.median(rim) > 0.9 * grey.max() > 2 * grey[1:-1, 1:-1].min(initial=np.inf))


def _is_false_colour(pixels: np.ndarray) -> bool:
    """A bead has one tint, over each channel's offset. A map has a coloured ground, changes hue, or is Matplotlib's."""
    ground = pixels[np.argsort(pixels.sum(1))[len(pixels) // 20]]  # among the darkest, but no outlier
    strengths = np.linalg.svd(pixels - ground, compute_uv=False)
    if np.ptp(ground) > _TINTED * pixels.max() and np.linalg.matrix_rank(pixels, rtol=_TINTED / 2) > 1:
        return True
    if len(strengths) > 1 and strengths[1] > _HUE_CHANGE * strengths[0]:
        return True
    distinct = np.unique(pixels[:: max(1, len(pixels) // 4096)], axis=0)
    distinct = distinct[np.ptp(distinct, axis=1) > 4 * _ON_MAP]
    if len(distinct) < 2 or pixels.max() > 255:
        return False

    from matplotlib import colormaps
    from scipy.spatial import KDTree

    tables = (colormaps[name](np.linspace(0, 1, 256), bytes=True)[:, :3] for name in colormaps if name[-2:] != "_r")
    return any(np.mean(KDTree(table).query(distinct, p=np.inf)[0] <= _ON_MAP) > 0.9 for table in tables)


def _repeats(lines: np.ndarray) -> bool:
    """Whether every line with anything in it is beside a copy of itself."""
    same = np.pad((lines[1:] == lines[:-1]).all(1), 1)
    return bool((same[1:] | same[:-1])[np.ptp(lines, axis=1) > 0].all())
