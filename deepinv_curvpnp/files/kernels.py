"""Kernel files: pictures, NumPy and MATLAB arrays, and text."""

import re
from pathlib import Path

import h5py
import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from .formats import FORMATS
from .images import read_image

_COMMENT = r"(?:^|\s)(?:%|#(?![A-Z/0]+[!?]|N/A))"  # but not a spreadsheet's error, such as #DIV/0!


def read_kernel(path: Path) -> np.ndarray:
    """The numbers in a kernel file, as (h, w), or as (C, h, w) for an array with a kernel for each channel."""
    if not path.is_file():
        raise FileNotFoundError("There is no such file.")
    if path.suffix.lower() in FORMATS:
        return _read_picture(path)
    if path.suffix.lower() == ".mat":
        return _read_matlab(path)
    try:
        return _parse_text(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"It is not UTF-8 text, nor one of .mat, {', '.join(FORMATS)}.") from error


def _read_picture(path: Path) -> np.ndarray:
    pixels, header = read_image(path)
    if len(pixels) > 1:
        raise ValueError(f"It holds {len(pixels)} kernels, not one.")
    values = pixels[0].astype(np.float64)
    if header.axes:
        return values
    kernel = (values[:-1] * values[-1] if header.alpha else values).mean(0)
    rim = np.concatenate([kernel[0], kernel[-1], kernel[:, 0], kernel[:, -1]])
    if np.median(rim) > 0.9 * kernel.max() > 2 * kernel[1:-1, 1:-1].min(initial=np.inf):
        raise ValueError("It is dark on a light ground, but a kernel's zeros must be black: invert it.")
    return kernel


def _read_matlab(path: Path) -> np.ndarray:
    try:
        if h5py.is_hdf5(path):  # MATLAB 7.3, which stores columns first
            with h5py.File(path) as file:
                variables = {name: item[()].T for name, item in file.items() if isinstance(item, h5py.Dataset)}
        else:
            variables = loadmat(path)
    except (MatReadError, OSError, ValueError, IndexError) as error:
        raise ValueError(f"It cannot be read as a MATLAB file: {error}") from error
    arrays = {name: v for name, v in variables.items() if isinstance(v, np.ndarray) and v.dtype.kind in "uif"}
    matrices = {name: array for name, array in arrays.items() if array.ndim == 2 and array.size > 1}
    if len(matrices) != 1:
        raise ValueError(f"It must hold exactly one numeric matrix, but holds {', '.join(matrices) or 'none'}.")
    return next(iter(matrices.values()))


def _parse_text(text: str) -> np.ndarray:
    if "[" in text:  # as MATLAB or Python print a matrix
        text = re.sub(r"\][ \t]*,?|;", "\n", text).replace("[", "")
    text = re.sub(r'"(-?\d+),(\d+(?:[eE][-+]?\d+)?)"', r"\1.\2", text)  # a decimal comma in a quoted cell
    lines = (re.split(_COMMENT, line)[0].replace('"', "").replace("\N{MINUS SIGN}", "-") for line in text.splitlines())
    rows = {number: line.strip(" ") for number, line in enumerate(lines, 1) if re.search(r"[^\s,;|]", line)}
    while rows and _is_title(rows[min(rows)]):
        del rows[min(rows)]
    if not rows:
        raise ValueError("It holds no numbers.")

    body = "\n".join(rows.values())
    spaced_decimals = re.search(r"\d +-?\d", body) and not re.search(r", |\.", body)
    separator = next((mark for mark in ";|\t" if mark in body), "," if "," in body and not spaced_decimals else None)
    table = {number: _parse_row(line, number, separator) for number, line in rows.items()}
    first, *others = table.values()
    for number, row in table.items():
        if len(row) != len(first):
            raise ValueError(f"Line {number} has {len(row)} values, but line {min(table)} has {len(first)}.")
    if len(first) > 2 and first == list(range(len(first))) and any(value % 1 for row in others for value in row):
        raise ValueError(f"Line {min(table)} looks like column numbers: save the kernel without a header.")
    return np.array([first, *others])


def _is_title(line: str) -> bool:
    """Whether a line before the numbers is words, as a title or column names are, and not a row with one bad cell."""
    cells = re.findall(r"[^\s,;|]+", line)
    numbers = [cell for cell in cells if re.fullmatch(r"[-+.\deE]*\d\.?|nan|[-+]?inf", cell, re.IGNORECASE)]
    return 2 * len(numbers) <= len(cells) and cells[0] not in numbers and not re.search(r"[,;|\t]\s*[-.\d]+\s*$", line)


def _parse_row(line: str, number: int, separator: str | None) -> list[float]:
    values = []
    for cell in line.rstrip(f"{separator or ''} \t").split(separator):
        try:
            values.append(float(cell.replace(",", ".")))
        except ValueError:
            raise ValueError(f"Line {number} has {cell.strip()[:20]!r} where a number belongs.") from None
    return values
