"""From a TIFF's pictures and tags to a header."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from ...directories import STORAGE, Encoding, Tags, text
from ...errors import Refusal
from ...exif import DESCRIPTION, GPS, ORIENTATION, PHOTO, SOFTWARE, Exif
from ...header import Header, Opened, Step, is_turned, spacing_of
from . import geo, imagej, ome, vendors
from .layout import COLOUR_MAP, ICC, NODATA, XMP, Layout, Part
from .palette import palette_of
from .pictures import Pictures, open_pictures

_COLOURS: dict[int, int] = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}  # the samples that they take
_OTHERS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE, PHOTOMETRIC.YCBCR)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
#: Lossless, so a copy has them too. Any other becomes deflate.
_KEPT_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.ZSTD, COMPRESSION.LZMA)
#: Tags that a copy would make untrue: the values' extremes, and Photoshop's preview and layers.
_STALE = frozenset({280, 281, 340, 341, 34377, 37724})
_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_OPACITIES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    with open_pictures(path) as (file, pictures):
        page = pictures.pages[0]
        if page.dtype is None or page.dtype.kind not in "buif" or not page.size:
            raise Refusal("It cannot be read: its samples are not real numbers of a known type.")
        if page.photometric not in (*_COLOURS, *_OTHERS):
            space = getattr(page.photometric, "name", "unknown")
            raise Refusal(f"Its {space} pixels are not supported: convert it to RGB or grey.")
        stored = _layout(file, pictures)
        palette = palette_of(page) if page.photometric == PHOTOMETRIC.PALETTE else None
        layout = stored if palette is None else _in_colours(stored, palette.shape[1])
        header = _header(file, pictures, layout)

        def decode() -> np.ndarray:
            layout.masks = [mask.asarray() for mask in pictures.masks]
            values = pictures.decode()
            if palette is not None:
                paletted = zip(values, pictures.pages, strict=True)
                return layout.to_pages(np.stack([palette_of(own)[part.view("u1")] for part, own in paletted]))  # type: ignore[index]
            if page.bitspersample < 8:
                values = (values * np.uint16(255) // (2**page.bitspersample - 1)).astype(np.uint8)
            pixels = layout.to_pages(values)
            if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG:
                return np.stack([_from_ycbcr(one) for one in pixels])
            return pixels

        yield header, decode


def _layout(file: TiffFile, pictures: Pictures) -> Layout:
    page, encoding = pictures.pages[0], Encoding(file.byteorder, file.is_bigtiff)
    axes, shape, flavour = page.axes, page.shape, ""
    directories = [encoding.read(file.filehandle, one.offset, STORAGE | _STALE) for one in pictures.pages]  # type: ignore[arg-type]
    if file.is_ome and page.is_ome:  # as tifffile decodes it, since some writers do not use the UTF-8 that they declare
        directories[0][DESCRIPTION] = text(page.description)
    if pictures.series:
        series = pictures.series[0]
        flavour = "" if series.kind == "uniform" else series.kind
        axes, shape = series.get_axes(False), series.get_shape(False)
        axes = axes.replace("XY", "YX")  # rows are rows, whatever they are called
        if axes.count("X") != 1 or axes.count("Y") != 1:
            axes, shape = "Q" + page.axes, (series.size // page.size, *page.shape)
        parts = [_part(file, encoding, tags, 1)._replace(axes=axes, shape=shape) for tags in directories]
    else:
        parts = [_part(file, encoding, tags, len(list(same))) for tags, same in groupby(directories)]
    kept = [(letter, length) for letter, length in zip(axes, shape, strict=True) if length > 1 or letter in "XY"]
    axes = "".join(letter for letter, _ in kept)

    opacities = [number for number, extra in enumerate(page.extrasamples) if extra in _OPACITIES]
    opacities = opacities if _has_samples(axes, page) else []
    layout = Layout(
        "RI"[not pictures.series] + axes,
        (len(pictures.pages), *(length for _, length in kept)),
        parts,
        encoding,
        _options(page),
        flavour,
        int(page.tags.valueof(ORIENTATION, 1)),
        page.samplesperpixel - len(page.extrasamples) + opacities[0] if opacities else None,
        bool(opacities) and page.extrasamples[opacities[0]] == EXTRASAMPLE.ASSOCALPHA,
        pictures.once,
    )
    if flavour == "ome":
        layout.details = [series in pictures.series for series in file.series]
    elif flavour == "imagej":
        layout.details = page.tags.valueof(imagej.METADATA)
    return layout


def _has_samples(axes: str, page: TiffPage) -> bool:
    """Whether the channels are a pixel's samples. tifffile stores any 3 or 4 planes as RGB unless it is told not to."""
    return page.samplesperpixel > 1 and ("S" in axes or axes.endswith("C"))


def _part(file: TiffFile, encoding: Encoding, tags: Tags, length: int) -> Part:
    exif = Exif.of_tiff(tags, file.filehandle, encoding)  # type: ignore[arg-type]
    return Part(length, {code: tag for code, tag in tags.items() if code not in (PHOTO, GPS)}, exif)


def _options(page: TiffPage) -> dict[str, Any]:
    compression = page.compression if page.compression in _KEPT_COMPRESSIONS else COMPRESSION.ADOBE_DEFLATE
    photometric = PHOTOMETRIC.RGB if page.photometric == PHOTOMETRIC.YCBCR else page.photometric
    if "PhotometricInterpretation" not in page.tags:  # tifffile then says that white is zero
        photometric = PHOTOMETRIC.RGB
    own = _COLOURS.get(photometric, 1)
    if page.samplesperpixel < own:
        photometric, own = PHOTOMETRIC.MINISBLACK, 1
    extras = ((0,) * page.samplesperpixel + tuple(page.extrasamples))[len(page.extrasamples) + own :]
    predicted = page.predictor != 1 and compression not in (COMPRESSION.NONE, COMPRESSION.PACKBITS)
    return {
        "photometric": photometric,
        "planarconfig": PLANARCONFIG(page.planarconfig) if page.samplesperpixel > 1 else None,
        "extrasamples": extras or None,
        "compression": compression,
        "predictor": predicted and page.dtype is not None and (page.dtype.kind == "f" or page.dtype.itemsize <= 4),
        "tile": page.tile if page.tile and not any(side % 16 for side in page.tile[-2:]) else None,
        "volumetric": page.is_volumetric,
    }


def _in_colours(layout: Layout, channels: int) -> Layout:
    """The layout of a palette picture once its colours are looked up."""
    if layout.options["extrasamples"]:
        raise Refusal("A palette with further samples is not supported: convert it to RGB.")
    colour = int(channels == 3)
    parts = [
        part._replace(
            tags={code: tag for code, tag in part.tags.items() if code not in (COLOUR_MAP, NODATA)},
            axes=part.axes.replace("S", "") + "S" * colour,
            shape=tuple(n for letter, n in zip(part.axes, part.shape, strict=True) if letter != "S") + (3,) * colour,
        )
        for part in layout.parts
    ]
    options = {"photometric": PHOTOMETRIC.RGB if colour else PHOTOMETRIC.MINISBLACK}
    return replace(
        layout,
        axes=layout.axes + "S" * colour,
        shape=layout.shape + (3,) * colour,
        parts=parts,
        options=layout.options | options | {"planarconfig": PLANARCONFIG.CONTIG if colour else None},
    )


def _header(file: TiffFile, pictures: Pictures, layout: Layout) -> Header:
    page, (_, tags, exif, *_), photometric = pictures.pages[0], layout.parts[0], layout.options["photometric"]
    *folded, height, width = ((layout.axes[axis], layout.shape[axis]) for axis in layout.order)
    page_axes = tuple(axis for axis in folded[: None if layout.channel_axis is None else -1] if axis[1] > 1)
    size, spacing = (height[1], width[1]), _spacing(file, page, layout)
    if is_turned(layout.orientation):
        size, spacing = size[::-1], {{"X": "Y", "Y": "X"}.get(axis, axis): step for axis, step in spacing.items()}
    if exif and (layout.flavour or imagej.describes(tags) or file.is_ome):  # then the description is not prose
        exif = replace(exif, main={code: tag for code, tag in exif.main.items() if code != DESCRIPTION})

    alpha, own = layout.alpha is not None, _COLOURS.get(photometric, 1)
    one_picture = layout.channels - alpha == own and ("S" in layout.axes or _has_samples(layout.axes, page))
    foreign = layout.flavour not in ("", "shaped", "imagej", "ome")
    notes = ["Its previews and overviews are not kept."] * pictures.previews
    notes += [f"Of its {layout.flavour.upper()} metadata, no more than the axes and pixel sizes is kept."] * foreign
    assert page.dtype is not None
    return Header(
        (math.prod(length for _, length in page_axes), layout.channels, *size),
        np.dtype("uint8") if page.dtype.kind == "b" else page.dtype.newbyteorder("="),
        alpha=alpha,
        colour=one_picture or layout.channels - alpha == 1,
        nodata=_nodata(tags, page.dtype),
        page_axes=page_axes,
        spacing=spacing,
        cmyk=one_picture and photometric == PHOTOMETRIC.SEPARATED,
        inverted=photometric == PHOTOMETRIC.MINISWHITE,
        planes=layout.channels if page.samplesperpixel == 1 and "S" not in layout.axes else 1,
        turned=layout.orientation != 1,
        notes=tuple(notes),
        icc=tags[ICC].data if ICC in tags else None,
        exif=exif if exif and (exif.directories or exif.main.keys() - {SOFTWARE}) else None,
        xmp=tags[XMP].data.rstrip(b"\0") if XMP in tags else None,
        native=None if foreign else layout,
    )


def _spacing(file: TiffFile, page: TiffPage, layout: Layout) -> dict[str, Step]:
    across, down = page.resolution
    unit, tags = _UNITS.get(page.resolutionunit), layout.parts[0].tags
    spacing = spacing_of(across, down, unit) if unit and (across, down) != (1, 1) else {}
    if imagej.describes(tags):
        spacing |= imagej.spacing(file.imagej_metadata or {}, across, down)
    if xml := ome.xml_of(tags):
        spacing |= ome.spacing(xml)
    return spacing | vendors.spacing(file) | geo.spacing(tags, layout.encoding)


def _nodata(tags: Tags, dtype: np.dtype) -> float | None:
    """The declared fill as the pixels' own type has it, if it can."""
    try:
        value = float(tags[NODATA].data.rstrip(b"\0").replace(b",", b"."))
    except (KeyError, ValueError):
        return None
    if dtype.kind == "f":
        most = float(np.finfo(dtype).max)  # writers round it, sometimes upwards
        return float(dtype.type(min(max(value, -most), most) if math.isfinite(value) else value))
    return value if dtype.kind in "ui" and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max else None


def _from_ycbcr(page: np.ndarray) -> np.ndarray:
    if page.dtype != np.uint8 or len(page) != 3:
        raise Refusal("Its YCbCr pixels are not supported: convert it to RGB.")
    bands = [Image.fromarray(np.ascontiguousarray(band)) for band in page]
    return np.array(Image.merge("YCbCr", bands).convert("RGB")).transpose(2, 0, 1)
