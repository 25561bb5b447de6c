"""What the tests of files share."""

import numpy as np
import tifffile
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from deepinv_curvpnp.files.images import read_image, write_image

RAMP = np.stack([np.arange(256), np.zeros(256), np.arange(256) // 2]).astype("uint16") * 256


def pixels(shape, dtype, seed=0):
    top = 120 if np.dtype(dtype).itemsize == 1 else 30000
    return (np.random.default_rng(seed).random(shape) * top).astype(dtype)


def rewritten(path, suffix=None, factor=1, origin=None):
    """A copy of a file through reading and writing, enlarged by repeating its pixels."""
    copy, (values, header) = path.with_name(f"copy{suffix or path.suffix}"), read_image(path)
    write_image(copy, values.repeat(factor, 2).repeat(factor, 3), header, origin)
    return copy


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif[0x010F], exif[0x0112] = "Maker", orientation
    exif[0x8769] = {0x829A: IFDRational(1, 250), 0x9204: IFDRational(-1, 3), 0x9003: "2020:01:02 03:04:05"}
    exif[0x8825] = {1: "N", 2: (IFDRational(48), IFDRational(51), IFDRational(30))}
    return exif


def assert_camera_exif(path):
    with Image.open(path) as image:
        exif = image.getexif()
        assert exif[0x010F] == "Maker" and exif.get(0x0112, 1) == 1
        assert exif.get_ifd(0x8769)[0x829A] == 1 / 250 and exif.get_ifd(0x8769)[0x9204] == IFDRational(-1, 3)
        assert exif.get_ifd(0x8825)[2] == (48, 51, 30)


def facts(path):
    """What tifffile finds in a file, but for where its data lie."""
    with tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series[0]
        tags = {tag.name: str(tag.value) for tag in page.tags if not tag.name.endswith(("Offsets", "ByteCounts"))}
        if file.is_ome:
            tags["ImageDescription"] = file.ome_metadata.partition("<Image ")[2]
        return tags | {"axes": series.axes, "order": file.byteorder, "big": file.is_bigtiff, "pages": len(file.pages)}
