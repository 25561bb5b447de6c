"""The table of formats in the manual, row by row."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, JpegImagePlugin

from deepinv_curvpnp.cli.jobs import plan
from deepinv_curvpnp.files.formats import FORMATS
from deepinv_curvpnp.files.header import Header
from deepinv_curvpnp.files.images import read_image, write_image

from .pictures import pixels

TESTS = Path(__file__).parent
LINES = (TESTS.parent / "docs" / "files.md").read_text().partition("---|\n")[2].splitlines()
ROWS = {
    suffix: [cell.strip() for cell in line.split("|")[3:-1]]
    for line in takewhile(bool, LINES)
    for suffix in re.findall(r"`(\.\w+)`", line)
}
WRITTEN = [suffix for suffix, row in ROWS.items() if row[0]]
TYPES = ["u1", "u2", "i1", "i2", "u4", "i4", "u8", "i8", "f4", "f8", "f2"]
VALUES = {
    "8 bits": TYPES[:1],
    "8 or 16 bits": TYPES[:2],
    "integers, float32 or float64": TYPES[:-1],
    "any real type": TYPES,
}


def through(path, data, **facts):
    """The header with which data come back from a file, exactly unless it is a JPEG; or None if they are refused."""
    try:
        write_image(path, data, Header(data.shape, data.dtype, **facts))
    except ValueError:
        return None
    found, header = read_image(path)
    assert torch.from_numpy(found).numpy().dtype == data.dtype and len(found) == len(data)
    assert ROWS[path.suffix][3] != "lossless" or (found == data).all()
    return header


def test_the_table_has_every_suffix():
    assert ROWS.keys() == FORMATS.keys()


@pytest.mark.parametrize("suffix", WRITTEN)
def test_a_row_that_is_written(tmp_path, suffix):
    (values, alpha, pages, written), path = ROWS[suffix], tmp_path / f"a{suffix}"
    assert [dtype for dtype in TYPES if through(path, pixels((1, 1, 9, 7), dtype))] == VALUES[values]
    if written != "lossless":
        Image.new("L", (8, 8)).save(tmp_path / "b.jpg", quality=int(re.search(r"\d+", written)[0]))
        through(path, pixels((1, 3, 9, 7), "u1"))
        with Image.open(path) as image, Image.open(tmp_path / "b.jpg") as reference:
            assert image.quantization[0] == reference.quantization[0] and JpegImagePlugin.get_sampling(image) == 0

    header = through(path, 1 + pixels((1, 4, 9, 7), "u1"), alpha=True)
    assert alpha == ("no" if not header else "yes" if header.alpha else "as a channel")
    stack = pixels((2, 1, 9, 7), "u1")
    held = [bool(through(path, stack, page_axes=(("I", 2),), delays=delays)) for delays in ((), (10, 20))]
    assert held == {"one": [False, False], "an animation's": [False, True], "any": [True, True]}[pages]


@pytest.mark.parametrize("suffix", sorted(ROWS.keys() - WRITTEN))
def test_a_row_that_is_only_read(tmp_path, suffix):
    path, data = tmp_path / f"a{suffix}", pixels((16, 24), "u1")
    if suffix in (".lsm", ".stk"):
        tifffile.imwrite(path, data)
    elif suffix.startswith(".h"):
        path.write_bytes((TESTS / "data" / "turned.heic").read_bytes())
    else:
        Image.fromarray(data).convert("1" if suffix == ".pbm" else "L").save(path)
    (job,) = plan([path], f"{tmp_path}/out/", None, 1, (), []).jobs
    assert {".png": "PNG", ".tif": "TIFF"}[job.target.suffix] in ROWS[suffix][3] and job.target.suffix in job.reason
    write_image(job.target, *read_image(path))
    assert np.array_equal(read_image(job.target)[0], read_image(path)[0])
