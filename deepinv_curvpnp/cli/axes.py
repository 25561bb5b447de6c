"""Which of a file's pages make a volume, by its metadata or by ``--axes``."""

import math
import re
from argparse import ArgumentTypeError
from typing import NamedTuple

import numpy as np

from ..files.header import Header


def axes_option(text: str) -> str:
    """The value of ``--axes``, checked, in capitals and without its rows and columns."""
    axes = re.sub(r"YX[SC]?$", "", text.upper())
    letters = re.sub(r"\d", "", axes)
    if not re.fullmatch(r"([TZCI]([1-9]\d*)?)+", axes) or len(set(letters)) < len(letters):
        raise ArgumentTypeError(f"must name the pages' axes, outermost first, such as Z, TZ or T4Z, not {text}")
    return axes


class Stack(NamedTuple):
    """How a file's pages run: ``before`` times ``depth`` planes, each of ``after`` pages."""

    before: int
    depth: int
    after: int

    @classmethod
    def of(cls, header: Header, axes: str | None) -> "Stack | None":
        """The layout of a file with a Z axis, and otherwise ``None``."""
        named = header.page_axes if axes is None or header.shape[0] == 1 else _named(header, axes)
        letters, lengths = [letter for letter, _ in named], [length for _, length in named]
        if "Z" not in letters or lengths[z := letters.index("Z")] == 1:
            return None
        return cls(math.prod(lengths[:z]), lengths[z], math.prod(lengths[z + 1 :]))

    def volumes(self, pages: np.ndarray) -> np.ndarray:
        """From (pages, C, H, W) to (B, C, D, H, W)."""
        volumes = pages.reshape(*self, *pages.shape[1:]).transpose(0, 2, 3, 1, 4, 5)
        return volumes.reshape(-1, *volumes.shape[2:])

    def pages(self, volumes: np.ndarray) -> np.ndarray:
        """Undo :meth:`volumes`."""
        pages = volumes.reshape(self.before, self.after, *volumes.shape[1:]).transpose(0, 3, 1, 2, 4, 5)
        return pages.reshape(-1, *pages.shape[3:])

    def owners(self) -> list[int]:
        """The volume of each page."""
        return [before * self.after + after for before, _, after in np.ndindex(*self)]


def _named(header: Header, axes: str) -> tuple[tuple[str, int], ...]:
    pages, channels = header.shape[:2]
    given = [(letter, int(length or 0)) for letter, length in re.findall(r"(\D)(\d*)", axes)]
    if channels > 1 and len(given) > len(header.page_axes):  # the file's channels are not among its pages
        given = [axis for axis in given if axis[0] != "C"]
    if len(given) == len(header.page_axes):
        given = [(letter, length or own) for (letter, length), (_, own) in zip(given, header.page_axes, strict=True)]
    rest = pages // math.prod(length or 1 for _, length in given)
    named = tuple((letter, length or rest) for letter, length in given)
    if math.prod(length for _, length in named) != pages:
        raise ValueError(f"--axes {axes} does not describe {pages} pages: give every length but one, as in T4Z.")
    return named
