"""The layout of a TIFF whose source is of another format, or of a microscope's own flavour."""

import json
from typing import Any

from tifffile import EXTRASAMPLE, RESUNIT, imagej_description

from ...directories import Encoding, Kind, Tag, Tags, text
from ...exif import DESCRIPTION, DESCRIPTIVE, RESOLUTION_UNIT, X_RESOLUTION, Y_RESOLUTION, fraction
from ...header import Header
from .layout import ICC, NODATA, XMP, Layout, Part

_IMAGEJ_TYPES = ("uint8", "uint16", "float32")


def new_layout(header: Header) -> Layout:
    """An ImageJ hyperstack for calibrated measurements that fit one, and otherwise pages of samples."""
    _, channels, height, width = header.shape
    encoding, colours = Encoding(header.exif.order if header.exif else "<"), channels - header.alpha
    axes, shape = "".join(axis[0] for axis in header.page_axes), tuple(axis[1] for axis in header.page_axes)
    photometric, own = "miniswhite" if header.inverted else "minisblack", 1
    if header.colour and colours > 1:
        photometric, own = "separated" if header.cmyk else "rgb", colours
    options: dict[str, Any] = {"photometric": photometric, "compression": "zlib"}

    steps: dict[str, Any] = {
        key: header.spacing[axis].size for key, axis in (("spacing", "Z"), ("finterval", "T")) if axis in header.spacing
    }
    calibrated = bool(steps or (header.density("um") and not header.colour))
    hyperstack = calibrated and axes in "TZ" and header.dtype.name in _IMAGEJ_TYPES and own == 1 and not header.alpha
    tags, flavour = _tags(header, encoding, hyperstack), ""
    if hyperstack:
        axes, shape, flavour = axes + "CYX", (*shape, channels, height, width), "imagej"
        unit: dict[str, Any] = {"unit": "um"} if header.density("um") else {}
        tags[DESCRIPTION] = text(imagej_description(shape, axes, **steps | unit))
    else:
        named = bool(axes.strip("I")) or len(axes) > 1
        axes, shape = axes + "YX" + "S" * (channels > 1), (*shape, height, width) + (channels,) * (channels > 1)
        if channels > 1:
            extras = [EXTRASAMPLE.UNSPECIFIED] * (colours - own) + [EXTRASAMPLE.UNASSALPHA] * header.alpha
            options |= {"planarconfig": "contig", "extrasamples": extras or None}
        if named:
            prose = (
                {"description": tags[DESCRIPTION].data.rstrip(b"\0").decode(errors="replace")}
                if DESCRIPTION in tags
                else {}
            )
            tags[DESCRIPTION], flavour = text(json.dumps({"shape": shape, "axes": axes} | steps | prose)), "shaped"
    return Layout("R" + axes, (1, *shape), [Part(1, tags, None, shape, axes)], encoding, options, flavour)


def _tags(header: Header, encoding: Encoding, hyperstack: bool) -> Tags:
    tags = {code: tag for code, tag in (header.exif.main if header.exif else {}).items() if code in DESCRIPTIVE}
    if header.icc:
        tags[ICC] = Tag(Kind.UNDEFINED, header.icc)
    if header.xmp:
        tags[XMP] = Tag(Kind.BYTE, header.xmp)
    if header.nodata is not None:
        tags[NODATA] = text(f"{header.nodata:.17g}")
    if density := header.density("um" if hyperstack else "inch"):
        tags[X_RESOLUTION], tags[Y_RESOLUTION] = (fraction(value, encoding) for value in density)
        tags[RESOLUTION_UNIT] = encoding.tag(Kind.SHORT, RESUNIT.NONE if hyperstack else RESUNIT.INCH)
    return tags
