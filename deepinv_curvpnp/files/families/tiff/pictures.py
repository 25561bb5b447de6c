"""Which of a TIFF's directories are the image, and which are previews, overviews and masks."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from ...directories import Encoding
from ...errors import Refusal
from ...formats import RAW_REFUSAL

#: The kinds of file whose own metadata gives the axes. The others are a run of pages, each with its own tags.
_DESCRIBED = ("shaped", "imagej", "ome", "lsm", "stk", "fluoview", "sis", "svs", "scn", "qpi", "ndpi", "bif", "philips")
_PREVIEW = re.compile(r"(thumbnail|label|macro|overview)( image)?", re.IGNORECASE)
_BROKEN_CHAIN = re.compile(r"invalid (page )?offset|corrupted tag list|invalid circular|suspicious number")
_POSITIONS = frozenset({273, 279, 324, 325})  # the offsets and sizes of strips and tiles
_CUT = "It cannot be read: it is cut short, and some of its frames are missing."


@dataclass
class Pictures:
    """The series, or else the pages, that are restored. They are all alike."""

    series: list[TiffPageSeries]
    pages: list[TiffPage]  #: Of each series, the first.
    masks: list[TiffPage] = field(default_factory=list)
    previews: bool = False  #: Whether smaller copies were left out.
    once: frozenset[int] = frozenset()  #: The tags that only the first page has.

    def decode(self) -> np.ndarray:
        """The stored values, with a first axis that runs through the pictures."""
        for page in [page for series in self.series if not series.dataoffset for page in series] or self.pages:
            assert page is not None
            if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > page.parent.filehandle.size:
                raise Refusal(_CUT)  # some codecs would make up the rest
        items: Sequence[TiffPageSeries | TiffPage] = self.series or self.pages
        if len(items) == 1:
            return items[0].asarray()[None]
        stored = np.empty((len(items), *items[0].shape), items[0].dtype)
        for item, out in zip(items, stored, strict=True):
            item.asarray(out=out)
        return stored


@contextmanager
def open_pictures(path: Path) -> Iterator[tuple[TiffFile, Pictures]]:
    """Open one file by itself, even if it is part of a set."""
    flags = {"is_mmstack": False, "is_ndtiff": False, "is_scanimage": False, "_multifile": False}
    with _complaints() as complaints, TiffFile(path, **flags) as file:  # type: ignore[arg-type]
        if not len(file.pages) or any(map(_BROKEN_CHAIN.search, complaints)):
            raise Refusal(_CUT)
        _check_developed(file)
        described = any(getattr(file, f"is_{kind}") for kind in _DESCRIBED)
        pictures = (_described(file) if described else _uniform(file)) or _plain(file)
        kinds = {(page.shape, page.dtype, page.photometric, page.tags.valueof(274, 1)) for page in pictures.pages}
        if len(kinds) > 1 or len({(series.shape, series.axes) for series in pictures.series}) > 1:
            count = len(pictures.pages)
            raise Refusal(f"Its {count} images differ in size, type or orientation: save each in a file of its own.")
        yield file, pictures


def _check_developed(file: TiffFile) -> None:
    first, mosaics = file.pages.first, (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    file.filehandle.seek(8)
    canon = file.filehandle.read(3) == b"CR\2"
    if canon or first.is_dng or any(page.keyframe.photometric in mosaics for page in (first, *(first.pages or ()))):
        raise Refusal(RAW_REFUSAL)


def _described(file: TiffFile) -> Pictures | None:
    """The series that the metadata describes, unless it was written for another file, as editors leave it."""
    every, first, size = file.series, file.pages.first, file.filehandle.size
    kind, whole = every[0].kind, (every[0].dataoffset or 0) + every[0].nbytes <= size
    if kind == "generic" or (every[0].is_truncated and not whole):
        if len(file.pages) == 1 and first.is_final and size >= first.dataoffsets[0] + 2 * first.nbytes:
            raise Refusal(_CUT)
        return None
    levels = [level for series in every for level in series.levels]
    described = sum(level.size // level.keyframe.size for level in levels if not level.keyframe.is_subifd)
    if kind == "ome" and any(page is None for series in every for page in series):
        raise Refusal(f"Its OME metadata describes {described} frames, but some of them are missing.")
    if kind in ("shaped", "imagej", "ome") and described != len(file.pages):
        truncated = any(series.is_truncated for series in every)
        if not (truncated or (kind == "ome" and file.pages[-1].aspage().is_reduced)):
            return None
    largest = max(series.keyframe.size for series in every)

    def is_preview(series: TiffPageSeries) -> bool:
        page = series.keyframe
        related = (
            page.is_reduced
            or page.is_subifd
            or any(child.size == largest for child in page.pages or () if kind != "ome")
        )
        return page.size < largest and bool(related or _PREVIEW.fullmatch(series.name))

    masks = [series.keyframe for series in every if series.keyframe.is_mask and not series.keyframe.is_reduced]
    kept = [series for series in every if not (is_preview(series) or series.keyframe.is_mask)]
    return Pictures(kept, [series.keyframe for series in kept], masks, len(levels) > len(kept) + len(masks))


def _uniform(file: TiffFile) -> Pictures | None:
    """A long stack whose pages have the same tags, or fewer than the first. As one series it is read far sooner."""
    if len(file.pages) < 2 or not file.is_uniform:  # which looks at four pages only
        return None
    try:
        series = file.series[0]
    except RuntimeError:  # a page of another width
        return None
    encoding = Encoding(file.byteorder, file.is_bigtiff)
    first, second, *rest = (encoding.read(file.filehandle, page.offset, _POSITIONS) for page in series if page)  # type: ignore[arg-type]
    if series.kind == "uniform" and second.items() <= first.items() and all(tags == second for tags in rest):
        return Pictures([series], [file.pages.first], once=frozenset(first.keys() - second.keys()))
    return None


def _plain(file: TiffFile) -> Pictures:
    file.pages.cache, file.pages.useframes = False, False
    families = [[page.aspage(), *(child.aspage() for child in page.aspage().pages or ())] for page in file.pages]
    largest = max(_area(page) for family in families for page in family)
    kept = [
        page
        for family in families
        for page in family
        if _area(page) == (max(map(_area, family)) if not page.is_reduced else largest)
    ]
    masks, pages = ([page for page in kept if page.is_mask == mask] for mask in (True, False))
    return Pictures([], pages, masks, len(kept) < sum(map(len, families)))


def _area(page: TiffPage) -> int:
    return page.imagelength * page.imagewidth


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """What tifffile logs, in place of its printing it. It only logs a broken chain of pages, and goes on."""
    found: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        found.append(record.getMessage())
        return False

    tifffile.logger().addFilter(keep)
    try:
        yield found
    finally:
        tifffile.logger().removeFilter(keep)
