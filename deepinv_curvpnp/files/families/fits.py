"""FITS, by astropy. Rows are taken as they are stored, so a kernel in a FITS file lies as the image does."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Refusal
from ..header import Header, Opened, Step, Zoom, run

try:
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning
except ImportError as error:
    raise Refusal("FITS needs astropy: pip install 'deepinv-curvpnp[fits]'.") from error

_STALE = ("BSCALE", "BZERO", "BLANK", "DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM")
_UNSCALABLE = r"(CPDIS|CQDIS|D2IMDIS)\d|PLTRAH"  # distortion tables, and the Digitized Sky Survey's plate solution
_PIXEL_SIZES = r"CDELT[12][A-Z]?|CD\d_[12][A-Z]?|[XY]PIXSZ|PIXSIZE[12]|PIXSCALE?|PIXSCAL[12]|SECPIX[12]?|SCALE"
_ANCILLARY = r"ERR|DQ|VAR|MASK|WHT|WEIGHT|UNCERT|SIGMA|FLAG|QUAL"


@dataclass
class Units:
    """A file's header-and-data units: the header of each that is restored, by position, and a copy of the others."""

    restored: dict[int, Any]
    shape: tuple[int, ...]  #: Of each that is restored.
    compressed: bool
    others: dict[int, Any] = field(default_factory=dict)  #: Filled when the pixels are decoded.


@contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    with warnings.catch_warnings(), path.open("rb") as stream:
        warnings.simplefilter("ignore", AstropyWarning)
        warnings.filterwarnings("error", "File may have been truncated")
        file = fits.open(stream, memmap=False, do_not_scale_image_data=True)
        images = {index: unit for index, unit in enumerate(file) if _is_image(unit)}
        if not images:
            raise Refusal("It holds no image, only tables or spectra.")
        first = next((unit for unit in images.values() if not re.search(_ANCILLARY, unit.name)), images[min(images)])
        cards = first.header
        if "BAYERPAT" in cards and len(first.shape) == 2:
            raise Refusal("It is a colour camera's raw mosaic (BAYERPAT): debayer it first.")
        chosen = {index: unit for index, unit in images.items() if _kind(unit) == _kind(first)}
        *leading, height, width = first.shape
        letters = [_letter(cards, number) for number in range(len(first.shape), 2, -1)]
        dtype, nodata = _meaning(cards)
        copied = ", ".join(unit.name or str(index) for index, unit in images.items() if index not in chosen)
        units = Units(
            {index: unit.header.copy() for index, unit in chosen.items()},
            first.shape,
            isinstance(first, fits.CompImageHDU),
        )
        header = Header(
            (len(chosen) * math.prod(leading), 1, height, width),
            dtype,
            nodata=nodata,
            page_axes=run(len(chosen)) + tuple(axis for axis in zip(letters, leading, strict=True) if axis[1] > 1),
            spacing=_spacing(cards, "XY" + "".join(reversed(letters))),
            fixed_size="distortion model" if any(re.fullmatch(_UNSCALABLE, key) for key in cards) else "",
            notes=(f"Its other images are copied, not restored: {copied}.",) if copied else (),
            native=units,
        )

        def decode() -> np.ndarray:
            units.others = {index: _copy(unit) for index, unit in enumerate(file) if index not in chosen}
            return np.stack([_physical(unit) for unit in chosen.values()]).reshape(header.shape)

        yield header, decode


def write_image(path: Path, pixels: np.ndarray, header: Header, zoom: Zoom) -> None:
    units = header.native
    if not isinstance(units, Units):
        units = Units({0: fits.Header()}, (*(length for _, length in header.page_axes), *header.shape[2:]), False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        written = {index: _enlarged(unit, header.shape[2:], zoom) for index, unit in units.others.items()}
        arrays = pixels.reshape(len(units.restored), *units.shape[:-2], *pixels.shape[2:])
        for (index, source), array in zip(units.restored.items(), arrays, strict=True):
            cards = _zoomed(source, zoom)
            for key in _STALE:
                cards.remove(key, ignore_missing=True, remove_all=True)
            if units.compressed:  # without the rounding of floats that is astropy's default
                written[index] = fits.CompImageHDU(array, cards, compression_type="GZIP_2", quantize_level=0)
            else:
                written[index] = (fits.ImageHDU if index else fits.PrimaryHDU)(array, cards)
            if header.nodata is not None and array.dtype.kind != "f":
                written[index].header["BLANK"] = int(header.nodata) - int(written[index].header.get("BZERO", 0))
        summed = any("CHECKSUM" in cards for cards in units.restored.values())
        file = fits.HDUList([written[index] for index in sorted(written)])
        file.writeto(path, output_verify="silentfix+ignore", checksum=summed or "remove")


def _is_image(unit: Any) -> bool:
    return bool(unit.is_image and len(unit.shape) >= 2 and all(unit.shape))


def _kind(unit: Any) -> tuple[object, ...]:
    """What is equal between the chips of a mosaic, and not between an image and its errors or mask."""
    return (
        re.sub(r"\d+|PRIMARY", "", unit.name),
        unit.shape,
        str(_meaning(unit.header)),
        type(unit) is fits.CompImageHDU,
    )


def _letter(cards: Any, number: int) -> str:
    name = str(cards.get(f"CTYPE{number}", "")).upper()
    return "T" if name.startswith(("TIME", "UTC", "MJD")) else "E" if name.startswith(("WAVE", "AWAV", "FREQ")) else "I"


def _spacing(cards: Any, letters: str) -> dict[str, Step]:
    steps = {}
    for number, letter in enumerate(letters, 1):
        if letter in "XYT":
            rows = (1, 2) if number < 3 else (number,)
            size = math.hypot(*(cards.get(f"CD{row}_{number}", 0) for row in rows))
            if not size and any(key in cards for key in (f"CDELT{number}", f"PC{number}_{number}")):
                turn = (cards.get(f"CDELT{row}", 1) * cards.get(f"PC{row}_{number}", row == number) for row in rows)
                size = math.hypot(*turn)
            if size:
                steps[letter] = Step.of(size, str(cards.get(f"CUNIT{number}", "s" if letter == "T" else "deg")))
    return steps


def _meaning(cards: Any) -> tuple[np.dtype, float | None]:
    """The type of the physical values, and what stands for a blank among them."""
    bits, scale, zero, blank = cards["BITPIX"], cards.get("BSCALE", 1), cards.get("BZERO", 0), cards.get("BLANK")
    if bits < 0:
        return np.dtype(f"float{-bits}"), None
    if scale == 1 and zero in (0, -128 if bits == 8 else 2 ** (bits - 1)):  # the standard's way to change sign
        unsigned = (bits == 8) == (zero == 0)
        return np.dtype(f"{'u' * unsigned}int{bits}"), None if blank is None else blank + int(zero)
    return np.dtype("float32" if bits <= 16 else "float64"), None if blank is None else math.nan


def _physical(unit: Any) -> np.ndarray:
    cards = unit.header.copy()  # astropy changes it as it reads the data
    (dtype, nodata), stored, zero = _meaning(cards), unit.data, cards.get("BZERO", 0)
    if dtype.kind != "f":
        return stored.astype(dtype) + dtype.type(zero)
    values = (stored * np.float64(cards.get("BSCALE", 1)) + zero).astype(dtype)
    if nodata is not None:
        values[stored == cards["BLANK"]] = nodata
    return values


def _copy(unit: Any) -> Any:
    """A unit in memory, with its stored values and their scaling as they are."""
    return _with_data(unit, unit.header, unit.data) if unit.is_image else unit.copy()


def _with_data(unit: Any, cards: Any, data: np.ndarray | None) -> Any:
    copy = (fits.PrimaryHDU if isinstance(unit, fits.PrimaryHDU) else fits.ImageHDU)(data, cards)
    copy.header.update({key: cards[key] for key in ("BSCALE", "BZERO") if key in cards})
    return copy


def _enlarged(unit: Any, size: tuple[int, ...], zoom: Zoom) -> Any:
    """Errors and masks stay in register with the image, by repeating their pixels."""
    if zoom.factor == 1 or not _is_image(unit) or unit.shape[-2:] != size:
        return unit
    return _with_data(unit, _zoomed(unit.header, zoom), unit.data.repeat(zoom.factor, -2).repeat(zoom.factor, -1))


def _zoomed(source: Any, zoom: Zoom) -> Any:
    """A copy of a header whose world coordinates are true of the enlarged image."""
    cards, factor = source.copy(), zoom.factor
    if factor == 1:
        return cards
    for number, system in re.findall(r"\bCTYPE([12])([A-Z]?)\b", " ".join(cards)):  # the defaults must follow too
        cards.setdefault(f"CRPIX{number}{system}", 0.0)
        if not any(re.fullmatch(rf"CD\d_\d{system}", key) for key in cards):
            cards.setdefault(f"CDELT{number}{system}", 1.0)
    for card in cards.cards:
        if isinstance(card.value, bool) or not isinstance(card.value, int | float):
            continue
        if found := re.fullmatch(r"CRPIX([12])[A-Z]?|LTV([12])", card.keyword):  # these count from 1
            card.value = zoom.centre(card.value - 1, "1" in found.groups()) + 1
        elif re.fullmatch(_PIXEL_SIZES, card.keyword):
            card.value /= factor
        elif re.fullmatch(r"LTM[12]_[12]|IMAGE[WH]", card.keyword):
            card.value *= factor
        elif found := re.fullmatch(r"[AB]P?_(\d+)_(\d+)", card.keyword):  # SIP's polynomials, in pixels
            card.value *= float(factor) ** (1 - int(found[1]) - int(found[2]))
    return cards
