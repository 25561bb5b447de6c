"""A TIFF laid out and tagged as its source was, or anew for a source of another format."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ... import xmp
from ...directories import Encoding, Kind, Tag, Tags, text
from ...exif import (
    DESCRIPTION,
    DESCRIPTIVE,
    GPS,
    ORIENTATION,
    PHOTO,
    RESOLUTION_UNIT,
    X_RESOLUTION,
    Y_RESOLUTION,
    Exif,
    scaled,
)
from ...header import Header, Zoom, is_turned, upright
from . import geo, imagej, ome
from .fresh import new_layout
from .layout import ICC, IPTC, NODATA, XMP, Layout, Part

_CLASSIC = 2**31  # bytes of pixels that stay under a classic TIFF's 4 GB, however compression swells them
_RESOLUTION = (X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT)
_FRACTIONS = (Kind.RATIONAL, Kind.SRATIONAL)
_PRIVATE = 32768  # the first tag that anyone may define
_KNOWN = DESCRIPTIVE | geo.TAGS | {IPTC, ICC, NODATA, imagej.COUNTS, imagej.METADATA}
_OFFSET_KINDS = (Kind.LONG, Kind.IFD, Kind.LONG8, Kind.IFD8)  # a private tag of these types may point into the old file
_FIRST_PAGE_ONLY = frozenset({DESCRIPTION, XMP, IPTC, imagej.COUNTS, imagej.METADATA})


def write_image(path: Path, pixels: np.ndarray, header: Header, zoom: Zoom) -> None:
    if isinstance(header.native, Layout):
        layout = header.native
    else:
        layout, pixels = new_layout(header), header.displayed(pixels) if header.white else pixels
    encoding = Encoding(layout.encoding.order, layout.encoding.big or pixels.nbytes > _CLASSIC)
    # ImageJ, OME and GDAL ignore the orientation, so their metadata is true only of the pixels as they were stored.
    as_stored = layout.flavour in ("imagej", "ome") or bool(geo.TAGS & layout.parts[0].tags.keys())
    if as_stored:
        back = {6: 8, 8: 6}.get(layout.orientation, layout.orientation)
        pixels, zoom = upright(pixels, back), _turned(zoom, back)
    size, stored, start = (pixels.shape[2], pixels.shape[3]), layout.to_stored(pixels), 0

    once = _FIRST_PAGE_ONLY if layout.flavour else layout.once
    exifs = [header.exif] + [part.exif and part.exif.fitted(*size, zoom.factor) for part in layout.parts[1:]]
    with tifffile.TiffWriter(path, bigtiff=encoding.big, byteorder=encoding.order, ome=False) as file:  # type: ignore[arg-type]
        for part, exif in zip(layout.parts, exifs, strict=True):
            tags = _tags(layout, part, size, zoom, layout.orientation != 1 and not as_stored)
            if not as_stored:
                swapped = (
                    {X_RESOLUTION: Y_RESOLUTION, Y_RESOLUTION: X_RESOLUTION} if is_turned(layout.orientation) else {}
                )
                tags = {swapped.get(code, code): tag for code, tag in tags.items() if code != ORIENTATION}
            options = layout.options | _tag_options(tags, exif, encoding, once)
            file.write(stored[start : start + part.length], metadata=None, software=False, **options)
            start += part.length
        for mask in layout.masks:
            mask = mask if as_stored else upright(mask, layout.orientation)
            mask = mask.repeat(zoom.factor, 0).repeat(zoom.factor, 1)
            file.write(mask, photometric="mask", subfiletype=4, compression="zlib", metadata=None)
    if linked := [exif for exif in exifs if exif and exif.directories]:
        _link(path, linked, encoding)


def _turned(zoom: Zoom, orientation: int) -> Zoom:
    """The zoom of an image that has been turned so."""
    places = np.stack(np.meshgrid(*([start, zoom.factor - 1 - start] for start in zoom.origin), indexing="ij"))
    first = upright(places, orientation)[:, 0, 0].tolist()
    return Zoom(zoom.factor, (first[1], first[0]) if is_turned(orientation) else (first[0], first[1]))


def _tags(layout: Layout, part: Part, size: tuple[int, int], zoom: Zoom, turned: bool) -> Tags:
    """A part's tags, made true of the copy."""
    encoding, tags = layout.encoding, geo.without_statistics(dict(part.tags))
    private = [code for code in tags if code >= _PRIVATE and code not in _KNOWN]
    if zoom.factor > 1 and private:
        warnings.warn(f"Private TIFF tags may hold the old pixel size, and are not kept: {private}.", stacklevel=2)
    for code in private:
        if zoom.factor > 1 or tags[code].kind in _OFFSET_KINDS:
            del tags[code]
    if XMP in tags:
        tags[XMP] = Tag(Kind.BYTE, xmp.fitted(tags[XMP].data, *size, turned))

    description = tags[DESCRIPTION].data if DESCRIPTION in tags else b""
    if xml := ome.xml_of(tags):
        planes = math.prod(n for axis, n in zip(layout.axes[1:], layout.shape[1:], strict=True) if axis not in "XYS")
        kept = layout.details if layout.flavour == "ome" else None
        tags[DESCRIPTION] = Tag(Kind.ASCII, ome.rewritten(xml, zoom, kept, planes))
    elif layout.flavour == "shaped":
        tags[DESCRIPTION] = _shaped(description, part, size, zoom.factor)
    if zoom.factor == 1:
        return tags

    if imagej.describes(tags):
        tags = imagej.zoomed(tags, layout.details, zoom, encoding)
    densities = {code: tags[code] for code in (X_RESOLUTION, Y_RESOLUTION) if code in tags}
    unset = all(encoding.numbers(tag) == [1, 1] for tag in densities.values()) and b"unit=" not in description
    if not (unset and encoding.numbers(tags.get(RESOLUTION_UNIT)) == [tifffile.RESUNIT.NONE]):
        tags |= {code: scaled(tag, zoom.factor, encoding) for code, tag in densities.items()}
    return geo.zoomed(tags, zoom, encoding)


def _shaped(description: bytes, part: Part, size: tuple[int, int], factor: int) -> Tag:
    """tifffile's own description, in JSON, with the new shape."""
    metadata = json.loads(description.rstrip(b"\0")) if description.startswith(b"{") else {}
    sides = dict(zip("YX", size, strict=True))
    metadata["shape"] = [sides.get(axis, n) for axis, n in zip(part.axes, part.shape, strict=True)]
    metadata.pop("truncated", None)
    if "axes" in metadata and len(metadata["axes"]) != len(part.axes):
        metadata["axes"] = part.axes
    for key in ("PhysicalSizeX", "PhysicalSizeY"):
        if factor > 1 and isinstance(metadata.get(key), int | float):
            metadata[key] /= factor
    return text(json.dumps(metadata))


def _tag_options(tags: Tags, exif: Exif | None, encoding: Encoding, once: frozenset[int]) -> dict[str, Any]:
    """The arguments by which tifffile writes these tags."""
    options: dict[str, Any] = {"extratags": []}
    across, down, unit = (encoding.numbers(tags.get(code)) for code in _RESOLUTION)
    if len(across) == len(down) == 2 and across[1] and down[1]:
        options["resolution"] = tuple(across), tuple(down)
        options["resolutionunit"] = unit[0] if unit and unit[0] in tuple(tifffile.RESUNIT) else tifffile.RESUNIT.INCH
    for code, tag in tags.items():
        if code not in _RESOLUTION:
            value = encoding.numbers(tag) if tag.kind in _FRACTIONS else tag.data  # it miscounts a fraction's bytes
            options["extratags"].append((code, tag.kind, tag.length, value, code in once))
    for code in (PHOTO, GPS):
        if exif and code in exif.directories:
            options["extratags"].append((code - 1, encoding.pointer(0).kind, 1, encoding.pointer(0).data, True))
    return options


def _link(path: Path, exifs: list[Exif], encoding: Encoding) -> None:
    """Append the EXIF directories. tifffile refuses the tags that point to them, so each has stood one code lower."""
    with tifffile.TiffFile(path) as written:
        offsets = [
            page.offset for page in written.pages if any(code - 1 in page.aspage().tags for code in (PHOTO, GPS))
        ]
    with path.open("rb+") as file:
        for offset, exif in zip(offsets, exifs, strict=True):
            places = encoding.places(file, offset)
            for code, pointer in exif.append_directories(file, encoding).items():
                _, position, size = places[code - 1]
                file.seek(position - size - 4)  # an entry is its code and type, and then its count and value
                file.write(encoding.tag(Kind.SHORT, code).data)
                file.seek(position)
                file.write(pointer.data)
