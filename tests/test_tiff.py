import struct

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from deepinv_curvpnp.files.images import read_header, read_image

from .pictures import facts, pixels, rewritten


@st.composite
def tiffs(draw):
    flavour = draw(st.sampled_from(["shaped", "imagej", "ome", "plain"]))
    types = ["u1", "u2", "f4"] + ["i1", "i2", "u4", "i4", "f8"] * (flavour != "imagej")
    dtype = draw(st.sampled_from(types + ["f2", "u8", "i8"] * (flavour in ("shaped", "plain"))))
    leading = draw(st.lists(st.sampled_from("TZC"), unique=True, max_size=1 if flavour == "plain" else 3))
    samples = draw(st.sampled_from([1, 1, 3] if flavour == "imagej" and dtype == "u1" else [1, 1, 2, 3, 4, 5]))
    samples = 1 if flavour == "imagej" and (dtype != "u1" or samples != 3) else samples
    planar = flavour != "imagej" and draw(st.booleans())
    axes = "".join(sorted(leading, key="TZC".index) if flavour == "imagej" else leading)
    axes += "YX" if samples == 1 else "SYX" if planar else "YXS"
    lengths = {"S": samples} | {axis: draw(st.integers(2, 3)) for axis in "TZC"}
    lengths |= {axis: draw(st.integers(6, 37)) for axis in "YX"}
    rgb = samples in (3, 4) and (flavour == "imagej" or draw(st.booleans()))
    compression = draw(st.sampled_from([None, "zlib", "lzw", "zstd", "packbits", "lzma"]))
    options = {
        "imagej": flavour == "imagej",
        "ome": flavour == "ome",
        "bigtiff": flavour != "imagej" and draw(st.booleans()),
        "byteorder": draw(st.sampled_from("<>")),
        "photometric": "rgb" if rgb else "minisblack",
        "planarconfig": None if samples == 1 else "separate" if planar else "contig",
        "tile": draw(st.sampled_from([None, (16, 16), (16, 32)])),
        "compression": compression,
        "predictor": compression in ("zlib", "lzw") and dtype not in ("u8", "i8") and draw(st.booleans()),
        "resolution": ((draw(st.integers(2, 999)), 7), (draw(st.integers(2, 999)), 3)),
        "metadata": None if flavour == "plain" else {"axes": axes},
        "extratags": [(315, "s", 0, "Zoë <&>".encode(), False)],
    }
    return pixels([lengths[axis] for axis in axes], dtype), axes, options


@settings(max_examples=150)
@given(tiffs())
def test_any_tiff_comes_back_exactly(tmp_path_factory, case):
    (data, axes, options), path = case, tmp_path_factory.getbasetemp() / "any.tif"
    tifffile.imwrite(path, data, **options)
    found, header = read_image(path)
    channel = "S" if "S" in axes else "C" if "C" in axes and options["metadata"] else ""
    order = "".join(axis for axis in axes if axis not in f"{channel}YX")
    assert np.array_equal(found.ravel(), np.einsum(f"{axes}->{order}{channel}YX", data).ravel())
    assert header.shape == found.shape and found.shape[2:] == tuple(data.shape[axes.index(axis)] for axis in "YX")
    assert "".join(axis for axis, _ in header.page_axes) == (order if options["metadata"] else "I" * len(order))

    copy = rewritten(path)
    assert tifffile.imread(copy).dtype == data.dtype and np.array_equal(tifffile.imread(copy), data)
    assert facts(copy) == facts(path)
    enlarged = data.repeat(2, axes.index("Y")).repeat(2, axes.index("X"))
    assert np.array_equal(tifffile.imread(rewritten(path, factor=2)), enlarged)


@pytest.mark.parametrize("options", [{"imagej": True}, {"photometric": "minisblack"}])
def test_a_stack_under_one_directory_keeps_every_frame(path, options):
    tifffile.imwrite(path, data := pixels((5, 19, 17), "uint16"), truncate=True, metadata={"axes": "ZYX"}, **options)
    assert np.array_equal(tifffile.imread(rewritten(path)), data)
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(ValueError, match="cut short"):
        read_image(path)


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_cut_stack_is_refused(path, compression, share):
    tifffile.imwrite(path, pixels((5, 48, 48), "uint8"), compression=compression, metadata=None)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="cut short"):
        read_image(path)


@pytest.mark.parametrize("description", ["ImageJ=1.11a\nimages=9\nslices=9\n", "ImageJ=1\nimages=2\nslices=2\n"])
@pytest.mark.parametrize("compression", [None, "deflate"])
@pytest.mark.parametrize("pages", [1, 5])
def test_a_description_of_another_file_loses_no_page(path, description, compression, pages):
    data = pixels((pages, 9, 7), "uint8")
    with tifffile.TiffWriter(path) as file:
        for page in data:
            file.write(page, description=description, compression=compression, metadata=None)
    assert np.array_equal(read_image(path)[0][:, 0], data)


def test_images_of_different_sizes_are_refused(path):
    for options in ({"ome": True}, {"shaped": False}):
        with tifffile.TiffWriter(path, **options) as file:
            file.write(pixels((32, 32), "uint8"))
            file.write(pixels((16, 16), "uint8"))
        with pytest.raises(ValueError, match="2 images differ in size"):
            read_header(path)


@pytest.mark.parametrize("odd", [{}, {"description": "this one"}, {"compression": "lzw"}, {"tile": (16, 16)}])
def test_one_odd_page_in_a_long_stack_is_noticed(path, odd):
    data = pixels((12, 9, 7), "uint16")
    with tifffile.TiffWriter(path, shaped=False) as file:
        for number, page in enumerate(data):
            file.write(page, **odd if number == 4 else {})
    assert read_header(path).page_axes == (("I", 12),)
    with tifffile.TiffFile(rewritten(path)) as file:
        assert np.array_equal([page.asarray() for page in file.pages], data)
        assert file.pages[4].description == odd.get("description", "")


@pytest.mark.parametrize("shaped", [True, False])
def test_pages_keep_their_own_tags(path, shaped):
    data = pixels((4, 9, 7), "uint16")
    with tifffile.TiffWriter(path, shaped=shaped) as file:
        for number, page in enumerate(data):
            file.write(page, extratags=[(285, "s", 0, f"page {number // 2}", False)], compression=number == 1)
    with tifffile.TiffFile(rewritten(path)) as file:
        assert [page.tags["PageName"].value[-1] for page in file.pages] == list("0011")
        assert np.array_equal([page.asarray() for page in file.pages], data)


@pytest.mark.parametrize("where", ["beneath", "beneath, unmarked", "after"])
@pytest.mark.parametrize("shaped", [True, False])
def test_the_picture_is_read_and_not_its_preview(path, where, shaped):
    data = pixels((32, 48, 3), "uint8")
    with tifffile.TiffWriter(path, shaped=shaped) as file:
        file.write(data[::4, ::4], subfiletype=int("unmarked" not in where), subifds=int("beneath" in where))
        file.write(data)
    assert np.array_equal(tifffile.imread(rewritten(path)), data)


@pytest.mark.parametrize("name", ["a.NEF", "a.cr3", "mosaic.tif", "dng.tif", "mosaic.jpg"])
def test_a_raw_file_is_refused(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / name, shaped=False) as file:
        tags = [(50706, "B", 4, (1, 4, 0, 0))] * ("dng" in name)
        file.write(pixels((8, 8, 3), "uint8"), subfiletype=1, subifds=1, extratags=tags)
        file.write(pixels((32, 32), "uint16"), photometric="cfa" if "mosaic" in name else "minisblack")
    with pytest.raises(ValueError, match="RAW file: develop"):
        read_header(tmp_path / name)


def test_a_size_past_the_limit_is_refused_from_the_header(path):
    tifffile.imwrite(path, pixels((9, 7), "uint8"), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name in ("ImageWidth", "ImageLength"):
            file.filehandle.seek(file.pages.first.tags[name].valueoffset)
            file.filehandle.write(struct.pack("<I", 10**6))
    with pytest.raises(ValueError, match="past the limit"):
        read_image(path)
