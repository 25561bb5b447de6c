"""A kernel typed or saved as a table of text."""

import math
import re
import warnings
from collections.abc import Callable
from itertools import islice

import numpy as np

from .errors import Refusal

_COMMENT = re.compile(r"(?:^|\s)(?:%|#(?![A-Z/0]+[!?]|N/A))")  # but not a spreadsheet's error, such as #DIV/0!
_NUMBER = re.compile(r"[-+.\deE]*\d\.?|nan|[-+]?inf", re.IGNORECASE)
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")
_ENOUGH = 200  # lines, to tell what separates the cells

Cells = dict[int, list[str]]  # by line number


def parse_table(text: str, check_shape: Callable[[tuple[int, int]], None]) -> np.ndarray:
    """The numbers, without titles, comments or labels. Labels that could be numbers of the kernel are refused.

    :param check_shape: is given the rows and columns before the slow work of reading each cell.
    """
    lines = _lines(text)
    title = ""
    while lines and (_is_empty(lines[min(lines)]) or _is_title(lines[min(lines)])):
        line = lines.pop(min(lines))
        title = title if _is_empty(line) else line
    while lines and _is_empty(lines[max(lines)]):
        del lines[max(lines)]
    if not lines:
        raise Refusal("It holds no numbers.")

    body = "\n".join(islice(lines.values(), _ENOUGH))
    spaced_decimals = re.search(r"\d +-?\d", body) and not re.search(r", |\.", body)
    separator = next((mark for mark in ";|\t" if mark in body), "," if "," in body and not spaced_decimals else None)
    check_shape((len(lines), len(_split(lines[max(lines)], separator))))
    names = _split(title, separator) if separator and separator in title else []
    whole = {number: _split(line, separator) for number, line in lines.items()}
    cells, labels = _without_labels(whole, names)
    names = names if len(cells) == len(whole) else whole[min(whole)]
    width = max(map(len, cells.values()))
    # A separator at the end of every line is a habit of some programs, or else a last column that was left empty.
    trailing = separator and all(line.endswith(separator) for number, line in lines.items() if number in cells)
    table = _numbers(cells, labels, width + bool(trailing and width + 1 in (len(names) - labels, len(cells))))
    if trailing:
        warnings.warn(f"The kernel's column {labels + width + 1} is empty, and is left out.", stacklevel=2)
    if not labels:
        _check_unlabelled(table, min(cells))
    return table


def _lines(text: str) -> dict[int, str]:
    if re.search(r"\[\s*[-+.\d]", text):  # as MATLAB or Python print a matrix
        if "[[" in text:  # NumPy wraps long rows
            text = re.sub(r"\[[^][;]*\]", lambda row: " ".join(row[0].split()), text)
        text = re.sub(r"\][ \t]*,?|;", "\n", text).replace("[", "")
    text = re.sub(r'"(-?\d+),(\d+(?:[eE][-+]?\d+)?)"', r"\1.\2", text)  # a decimal comma in a quoted cell
    lines = text.replace('"', "").replace("\N{MINUS SIGN}", "-").splitlines()
    lines = [_COMMENT.split(line)[0] if "#" in line or "%" in line else line for line in lines]
    return {
        number: line.strip(" ") for number, line in enumerate(lines, 1) if line.strip() and not line.startswith("```")
    }


def _is_empty(line: str) -> bool:
    return not re.search(r"[^\s,;|]", line)


def _is_title(line: str) -> bool:
    """Whether a line before the numbers is words, as a title or column names are, and not a row with one bad cell."""
    cells = re.findall(r"[^\s,;|]+", line)
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    return 2 * len(numbers) <= len(cells) and cells[0] not in numbers and not re.search(r"[,;|\t]\s*[-.\d]+\s*$", line)


def _split(line: str, separator: str | None) -> list[str]:
    line = line.rstrip(f"{separator or ''} \t")
    return [cell.strip() for cell in line.split(separator)] if line else []


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _counts(values: list[float] | np.ndarray) -> bool:
    """Whether numbers rise or fall in equal steps, as an index and coordinates do."""
    steps = np.diff(values)
    return bool(len(steps) and steps[0] and np.allclose(steps, steps[0], 1e-3, 0))


def _without_labels(cells: Cells, names: list[str]) -> tuple[Cells, int]:
    """The cells without the labels that are plainly labels, and how many columns that took."""
    first, *others = cells.values()
    if others and first and all(row and row[0] for row in others):
        unnamed = len(first) == len(others[0]) - 1  # as pandas prints a table, and R writes one
        corner = math.isnan(_value(first[0])) and first[0].lower() not in _MISSING[1:]
        heads, index = ([_value(cell) for cell in line] for line in (first[not unnamed :], [row[0] for row in others]))
        labelled = (
            _counts(index) or all(map(math.isnan, index)) or (not first[0] and len(heads) > 2 and heads[0] in (0, 1))
        )
        if (unnamed or corner) and _counts(heads) and labelled:
            return {number: row[1:] for number, row in list(cells.items())[1:]}, 1
    column = [row[0] if row else "" for row in cells.values()]
    words = all(cell[:1].isalpha() and cell.lower() not in _MISSING and not _NUMBER.fullmatch(cell) for cell in column)
    if words or (names[:1] == [""] and _counts([_value(cell) for cell in column])):
        return {number: row[1:] for number, row in cells.items()}, 1
    return cells, 0


def _numbers(cells: Cells, labels: int, width: int) -> np.ndarray:
    """The values, or an error for the first that is missing."""
    for column in range(max(width, 1)):
        if not any(column < len(row) and row[column] for row in cells.values()):
            raise Refusal(f"Column {labels + column + 1} is empty: fill it with zeros, or remove it.")
    first = min(cells)
    for number, row in cells.items():
        if not row:
            raise Refusal(f"Line {number} is empty: fill it with zeros, or remove it.")
        if len(row) != len(cells[first]):
            raise Refusal(f"Line {number} has {len(row)} values, but line {first} has {len(cells[first])}.")
    table = np.array([[_value(cell) for cell in row] for row in cells.values()])
    for line, column in np.argwhere(~np.isfinite(table))[:1]:
        number = list(cells)[line]
        cell = cells[number][column]
        found = "NaN" if cell.lower() == "nan" else repr(cell[:20]) if cell else "an empty cell"
        raise Refusal(f"Line {number} has {found} in column {labels + column + 1}, where a number belongs.")
    return table


def _check_unlabelled(table: np.ndarray, line: int) -> None:
    """Refuse numbers that look like labels, since they might be the kernel's own."""
    if table.shape[1] == 3 and len(table) > 8:
        grid = len({*table[:, 0]}) * len({*table[:, 1]})
        if grid == len({*map(tuple, table[:, :2])}) == len(table):
            raise Refusal("It lists x, y and a value on each line: save the kernel as a grid, a row a line.")
    causes = {f"Line {line} looks like a header": table, "The first column looks like an index": table.T}
    if found := [cause for cause, lines in causes.items() if _is_labelled(lines)]:
        raise Refusal(f"{'. '.join(found)}: save the kernel without labels, as with header=False, index=False.")


def _is_labelled(table: np.ndarray) -> bool:
    """Whether the first row counts from 0 or 1, or about 0. Its first cell may be the corner between two labels."""
    if len(table) < 2:
        return False
    fractions = (table[1:] % 1).any()
    if not fractions and _counts(table[1, 1:]):  # a ramp of whole numbers
        return False
    # By chance, a small kernel of whole numbers may well begin 0, 1, 2.
    candidates = ((table[0], 3 if fractions else 5), (table[0, 1:], 5))
    return any(len(row) >= least and row[0] in (0, 1, -row[-1]) and _counts(row) for row, least in candidates)
