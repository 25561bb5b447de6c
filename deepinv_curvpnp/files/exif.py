"""EXIF, as it passes between formats. What describes the stored pixels is left behind, and so is the thumbnail."""

import io
import struct
from dataclasses import dataclass
from fractions import Fraction
from typing import IO

from .directories import STORAGE, Encoding, Kind, Tag, Tags

PREFIX = b"Exif\0\0"
DESCRIPTION, ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT, SOFTWARE = 270, 274, 282, 283, 296, 305
PHOTO, GPS, _INTEROPERABILITY = 34665, 34853, 40965  # tags that point to directories
_MAKER_NOTE, _WIDTH, _HEIGHT = 37500, 40962, 40963
_FOCAL_PLANE_RESOLUTIONS = (41486, 41487)
_SUBJECT_POSITIONS = (37396, 41492)  # in pixels of the stored image
#: What TIFF and EXIF both say about a picture: names, makers, dates, colorimetry, copyright, ratings and keywords.
DESCRIPTIVE = frozenset({269, 270, 271, 272, 305, 306, 315, 316, 318, 319, 33432, 18246, 18249, *range(40091, 40096)})
_SEGMENT = 60_000  # a JPEG's EXIF has 64 kB in all, so a maker's note that ends later cannot keep its place


@dataclass(frozen=True)
class Exif:
    """The main directory's tags, and those of the directories that it points to, in the byte order ``order``."""

    order: str
    main: Tags
    directories: dict[int, Tags]
    note_offset: int = 0  #: Where the maker's note was. Many makers' notes hold offsets, so it goes there again.

    @classmethod
    def parse(cls, block: bytes | None) -> "Exif | None":
        """Read the block that JPEG, PNG, WebP and HEIF hold."""
        block = (block or b"").removeprefix(PREFIX)
        if len(block) < 8 or block[:2] not in (b"II", b"MM"):
            return None
        encoding, file = Encoding("<" if block[:2] == b"II" else ">"), io.BytesIO(block)
        main = encoding.read(file, struct.unpack_from(f"{encoding.order}I", block, 4)[0], STORAGE)
        return cls._beneath(main, file, encoding)

    @classmethod
    def of_tiff(cls, tags: Tags, file: IO[bytes], encoding: Encoding) -> "Exif | None":
        """The EXIF among the tags of a TIFF's page."""
        main = {code: tag for code, tag in tags.items() if code in DESCRIPTIVE | {PHOTO, GPS}}
        return cls._beneath(main, file, encoding) if main else None

    @classmethod
    def _beneath(cls, main: Tags, file: IO[bytes], encoding: Encoding) -> "Exif":
        directories: dict[int, Tags] = {}
        note_offset = 0
        for code in (PHOTO, GPS, _INTEROPERABILITY):
            parent = directories.get(PHOTO, {}) if code == _INTEROPERABILITY else main
            for offset in encoding.numbers(parent.pop(code, None))[:1]:
                directories[code] = encoding.read(file, abs(int(offset)))
                if _MAKER_NOTE in directories[code]:
                    _, position, size = encoding.places(file, abs(int(offset)))[_MAKER_NOTE]
                    note_offset = position if position + size < _SEGMENT else 0
        return cls(encoding.order, main, directories, note_offset)

    @property
    def orientation(self) -> int:
        """From 1, upright, to 8."""
        return int([*Encoding(self.order).numbers(self.main.get(ORIENTATION)), 1][0])

    def fitted(self, height: int, width: int, factor: int) -> "Exif":
        """The EXIF of an upright copy of this size, enlarged by ``factor``."""
        encoding, main, photo = Encoding(self.order), dict(self.main), dict(self.directories.get(PHOTO, {}))
        if factor > 1 or self.orientation != 1:
            photo = {code: tag for code, tag in photo.items() if code not in _SUBJECT_POSITIONS}
        for tags, code, value in ((main, ORIENTATION, 1), (photo, _WIDTH, width), (photo, _HEIGHT, height)):
            if code in tags:
                tags[code] = encoding.tag(Kind.SHORT if value < 2**16 and tags is main else Kind.LONG, value)
        for tags, codes in ((main, (X_RESOLUTION, Y_RESOLUTION)), (photo, _FOCAL_PLANE_RESOLUTIONS)):
            if all(code in tags for code in codes):
                densities = [scaled(tags[code], factor, encoding) for code in codes]
                tags.update(zip(codes, densities[:: -1 if self.orientation > 4 else 1], strict=True))
        return Exif(self.order, main, self.directories | ({PHOTO: photo} if photo else {}), self.note_offset)

    def block(self) -> bytes:
        """Undo :meth:`parse`, without the prefix."""
        encoding, file, placed = Encoding(self.order), io.BytesIO(), {}
        file.write((b"II*\0" if self.order == "<" else b"MM\0*") + bytes(4))
        if self.note_offset >= file.tell():
            placed[_MAKER_NOTE] = file.seek(self.note_offset)
            file.write(self.directories[PHOTO][_MAKER_NOTE].data)
        offset = encoding.append(file, self.main | self.append_directories(file, encoding, placed))
        file.seek(4)
        file.write(encoding.pointer(offset).data)
        return file.getvalue()

    def append_directories(self, file: IO[bytes], encoding: Encoding, placed: dict[int, int] | None = None) -> Tags:
        """Write the directories at the end of a file, and return the tags by which the main one points to them."""
        pointers: Tags = {}
        for code in (_INTEROPERABILITY, PHOTO, GPS):
            if code in self.directories:
                tags = self.directories[code]
                if _INTEROPERABILITY in pointers:
                    tags = tags | {_INTEROPERABILITY: pointers.pop(_INTEROPERABILITY)}
                pointers[code] = encoding.pointer(encoding.append(file, tags, placed))
        return pointers


def fraction(value: float | Fraction, encoding: Encoding) -> Tag:
    """The nearest RATIONAL tag."""
    most = 2**32 - 1
    near = Fraction(min(value, most)).limit_denominator(int(most / max(1, min(value, most))))
    return encoding.tag(Kind.RATIONAL, near.numerator, near.denominator)


def scaled(tag: Tag, factor: int, encoding: Encoding) -> Tag:
    """A RATIONAL tag times ``factor``."""
    numbers = encoding.numbers(tag)
    if factor == 1 or tag.kind != Kind.RATIONAL or not numbers[1]:
        return tag
    return fraction(Fraction(numbers[0] * factor, numbers[1]), encoding)
