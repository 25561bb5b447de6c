"""Directories of TIFF tags, copied byte for byte.

tifffile writes no EXIF directory, and Pillow changes the types of tags and their text, so neither can return them.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import IO, NamedTuple

#: How the pixels are stored: size, samples, compression, strips, tiles and JPEG tables, and further directories.
STORAGE = frozenset(
    {254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317, 322, 323, 324, 325}
    | {330, 338, 339, 347, 400, *range(512, 522), *range(529, 533), *range(32995, 32999), 50674}
)


class Kind(IntEnum):
    """The types of value that need a name here."""

    BYTE = 1
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    UNDEFINED = 7
    SRATIONAL = 10
    DOUBLE = 12
    IFD = 13
    LONG8 = 16
    IFD8 = 18


#: The struct codes of one value of each type.
_CODES = dict(enumerate(("B", "B", "H", "I", "II", "b", "B", "h", "i", "ii", "f", "d", "I"), 1))
_CODES |= {16: "Q", 17: "q", 18: "Q"}
_SIZES = {kind: struct.calcsize(code) for kind, code in _CODES.items()}


class Tag(NamedTuple):
    """A tag's type and its bytes."""

    kind: int
    data: bytes

    @property
    def length(self) -> int:
        """The number of its values."""
        return len(self.data) // _SIZES[self.kind]


Tags = dict[int, Tag]


def text(words: str) -> Tag:
    """A tag of text, in UTF-8."""
    return Tag(Kind.ASCII, words.encode() + b"\0")


@dataclass(frozen=True)
class Encoding:
    """A file's byte order, ``<`` or ``>``, and whether it is a BigTIFF."""

    order: str = "<"
    big: bool = False

    def tag(self, kind: int, *numbers: float) -> Tag:
        """A tag of numbers; a fraction is two."""
        return Tag(kind, struct.pack(f"{self.order}{len(numbers)}{_CODES[kind][0]}", *numbers))

    def numbers(self, tag: Tag | None) -> list:
        """Undo :meth:`tag`. A missing tag has none."""
        return [number for (number,) in struct.iter_unpack(self.order + _CODES[tag.kind][0], tag.data)] if tag else []

    def pointer(self, offset: int) -> Tag:
        """A tag that points to a directory."""
        return self.tag(Kind.LONG8 if self.big else Kind.LONG, offset)

    def places(self, file: IO[bytes], offset: int) -> dict[int, tuple[int, int, int]]:
        """The type, position and size of each value of the directory at ``offset``, but for those past the end."""
        count, entry, word = self._structs()
        end, found = file.seek(0, 2), dict[int, tuple[int, int, int]]()
        if offset + count.size > end:
            return {}
        file.seek(offset)
        entries = min(count.unpack(file.read(count.size))[0], (end - file.tell()) // entry.size)
        for number, (code, kind, length, value) in enumerate(entry.iter_unpack(file.read(entries * entry.size)), 1):
            if kind in _CODES:
                size = length * _SIZES[kind]
                inline = offset + count.size + number * entry.size - word.size
                position = inline if size <= word.size else word.unpack(value)[0]
                if size and position + size <= end:
                    found.setdefault(code, (kind, position, size))
        return found

    def read(self, file: IO[bytes], offset: int, without: frozenset[int] = frozenset()) -> Tags:
        """The directory at ``offset``, less the tags ``without``."""
        tags = {}
        for code, (kind, position, size) in self.places(file, offset).items():
            if code not in without:
                file.seek(position)
                tags[code] = Tag(kind, file.read(size))
        return tags

    def append(self, file: IO[bytes], tags: Tags, placed: dict[int, int] | None = None) -> int:
        """Write a directory at the end of the file, and return its offset. ``placed`` values are there already."""
        count, entry, word = self._structs()
        entries = []
        for code, tag in sorted(tags.items()):
            value = tag.data
            if len(value) > word.size:
                value = word.pack(placed[code] if placed and code in placed else _append(file, value))
            entries.append(entry.pack(code, tag.kind, tag.length, value))
        return _append(file, count.pack(len(entries)) + b"".join(entries) + word.pack(0))

    def _structs(self) -> list[struct.Struct]:
        """The layouts of a directory's length, of an entry and of an offset."""
        return [struct.Struct(self.order + code) for code in (("Q", "HHQ8s", "Q") if self.big else ("H", "HHI4s", "I"))]


def _append(file: IO[bytes], data: bytes) -> int:
    """Write at the next even offset, as the format demands, and return it."""
    file.write(bytes(file.seek(0, 2) % 2))
    offset = file.tell()
    file.write(data)
    return offset
