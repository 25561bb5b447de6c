"""HEIC and AVIF. They are not written: their encoders lose detail, and HEIC's are under the GPL.

pi-heif reads both containers and decodes HEIC; libvips decodes an AVIF picture, and libavif an animation.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pi_heif
from PIL.AvifImagePlugin import AvifImageFile

from ..alpha import unmultiplied
from ..errors import Refusal
from ..exif import ORIENTATION, Exif
from ..header import Header, Opened, as_pages, run, upright
from . import vips
from .png import Chunks

_SRGB = {(1, 13), (1, 2), (2, 13), (2, 2), (1, 1), (1, 6)}  # primaries and curves that viewers show as sRGB


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    data = path.read_bytes()
    kind = pi_heif.get_file_mimetype(data)
    if kind in ("image/heic-sequence", "image/heif-sequence"):
        raise Refusal("It is a film, whose frames cannot be read: export them as pictures.")
    file = pi_heif.open_heif(data, convert_hdr_to_8bit=False)
    if len({(image.size, image.mode) for image in file}) > 1:
        raise Refusal(f"Its {len(file)} pictures differ in size or type: export each on its own.")
    info, bands = file.info, file.mode.partition(";")[0]
    curve = tuple(info.get("nclx_profile", {}).get(key, 2) for key in ("color_primaries", "transfer_characteristics"))
    header = Header(
        (len(file), len(bands), file.size[1], file.size[0]),
        np.dtype("uint16" if info["bit_depth"] > 8 else "uint8"),
        alpha=file.has_alpha,
        page_axes=run(len(file)),
        notes=("The gain map or depth map that it carries is not kept.",) * bool(info["depth_images"] or info["aux"]),
        turned=True,
        icc=info.get("icc_profile"),
        exif=Exif.parse(info["exif"]),
        xmp=info.get("xmp"),
        native=None if curve in _SRGB else Chunks([(b"cICP", bytes([*curve, 0, 1]))]),
    )
    # The container says how to turn the picture, and libheif has done so: EXIF's orientation is only a copy.
    if kind == "image/avif-sequence":
        yield _open_film(path, data, header, info["bit_depth"])
    elif b"av1C" in data[: data.find(b"mdat")]:
        yield header, lambda: _decode_avif(data, header)
    else:
        yield header, lambda: as_pages(np.stack([_straight(image) for image in file]), header)


def _decode_avif(data: bytes, header: Header) -> np.ndarray:
    pixels = vips.decode(vips.load("heif", data, n=-1), replace(header, exif=None))
    return pixels[:, pixels.shape[1] - header.shape[1] :]  # libvips gives grey three times


def _straight(image: pi_heif.HeifImage) -> np.ndarray:
    """The pixels, with colours that are not multiplied by alpha."""
    pixels = np.asarray(image)
    return unmultiplied(pixels, -1) if image.premultiplied_alpha else pixels


def _open_film(path: Path, data: bytes, still: Header, bits: int) -> Opened:
    with AvifImageFile(path) as film:
        frames, orientation = film.n_frames, film.getexif().get(ORIENTATION, 1)
        header = replace(still, shape=(frames, *still.shape[1:]), page_axes=run(frames, "T"))
        header.check_size()
        delays = []
        for number in range(frames):  # Pillow tells a frame's time only once it has decoded it
            film.seek(number)
            film.load()
            delays.append(film.info["duration"])

    def decode() -> np.ndarray:
        pixels = imagecodecs.avif_decode(data)
        pixels = pixels.reshape(frames, -1, film.size[0], header.shape[1]) << (8 * pixels.itemsize - bits)
        return upright(pixels.transpose(0, 3, 1, 2), orientation)

    return replace(header, delays=tuple(delays)), decode
