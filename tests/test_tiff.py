import struct

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from deepinv_curvpnp.files.header import Step
from deepinv_curvpnp.files.images import read_header, read_image

from .pictures import assert_camera_exif, camera_exif, pixels, rewritten

RAMP = np.stack([np.arange(256), np.zeros(256), np.arange(256) // 2]).astype("uint16") * 256
GEO_KEYS = (1, 1, 0, 2, 1025, 0, 1, 1, 3072, 0, 1, 32633)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def facts(path):
    """What tifffile finds in a file, but for where its data lie."""
    with tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series[0]
        tags = {tag.name: str(tag.value) for tag in page.tags if not tag.name.endswith(("Offsets", "ByteCounts"))}
        if file.is_ome:
            tags["ImageDescription"] = file.ome_metadata.partition("<Image ")[2]
        return tags | {"axes": series.axes, "order": file.byteorder, "big": file.is_bigtiff, "pages": len(file.pages)}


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


@pytest.mark.parametrize(
    ("shape", "options", "alpha", "colour"),
    [
        ((9, 7, 3), {"photometric": "rgb"}, False, True),
        ((9, 7, 4), {"photometric": "rgb", "extrasamples": ["unassalpha"]}, True, True),
        ((9, 7, 4), {"photometric": "rgb", "extrasamples": ["unspecified"]}, False, False),
        ((9, 7, 4), {"photometric": "separated"}, False, True),
        ((9, 7, 3), {"photometric": "minisblack", "planarconfig": "contig"}, False, False),
        ((9, 7, 2), {"photometric": "minisblack", "extrasamples": ["unassalpha"]}, True, True),
        ((3, 9, 7), {"imagej": True, "metadata": {"axes": "CYX"}}, False, False),
        ((4, 9, 7), {"photometric": "rgb", "planarconfig": "separate", "metadata": {"axes": "CYX"}}, False, False),
        ((9, 7, 5), {"photometric": "minisblack", "metadata": {"axes": "YXC"}}, False, False),
    ],
)
def test_only_marked_bands_are_alpha_or_colours(path, shape, options, alpha, colour):
    tifffile.imwrite(path, data := pixels(shape, "uint16"), **options)
    header = read_header(path)
    assert (header.alpha, header.colour, header.shape[2:]) == (alpha, colour, (9, 7))
    assert np.array_equal(tifffile.imread(rewritten(path)), data) and facts(rewritten(path)) == facts(path)


def test_alpha_comes_last_and_not_multiplied_in(path):
    data = np.broadcast_to(np.uint8([10, 20, 40, 51, 7]), (9, 7, 5))
    tifffile.imwrite(path, data, photometric="rgb", planarconfig="contig", extrasamples=["assocalpha", "unspecified"])
    assert read_image(path)[0][0, :, 0, 0].tolist() == [50, 100, 200, 35, 51]
    assert np.array_equal(tifffile.imread(rewritten(path)), data)


def test_an_imagej_hyperstack_follows_its_enlargement(path):
    luts = [(RAMP >> 8).astype("uint8"), (RAMP[::-1] >> 8).astype("uint8")]
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 0.5, "finterval": 2.0, "xorigin": 3, "Info": "été"}
    metadata |= {"Labels": list("abcdefghijkl"), "LUTs": luts}
    data = pixels((2, 3, 2, 9, 7), "uint16")
    tifffile.imwrite(path, data, imagej=True, byteorder=">", resolution=(1 / 0.13, 1 / 0.13), metadata=metadata)
    header = read_header(path)
    assert header.page_axes == (("T", 2), ("Z", 3)) and header.shape == (6, 2, 9, 7)
    assert header.spacing == {"X": (0.13, "um"), "Y": (0.13, "um"), "Z": (0.5, "um"), "T": (2, "s")}
    with tifffile.TiffFile(rewritten(path, factor=2)) as file:
        found = file.imagej_metadata
        assert 1 / file.pages.first.resolution[0] == pytest.approx(0.065) and file.series[0].axes == "TZCYX"
    assert (found["spacing"], found["xorigin"], found["Info"], found["Labels"]) == (0.5, 6, "été", metadata["Labels"])
    assert np.array_equal(found["LUTs"], luts)


def test_imagejs_selections_do_not_outlive_their_scale(path):
    tifffile.imwrite(path, pixels((9, 7), "uint8"), imagej=True, metadata={"ROI": b"Iout" + bytes(60), "Info": "kept"})
    with tifffile.TiffFile(rewritten(path)) as file:
        assert "ROI" in file.imagej_metadata
    with pytest.warns(UserWarning, match="selections"), tifffile.TiffFile(rewritten(path, factor=2)) as file:
        assert "ROI" not in file.imagej_metadata and file.imagej_metadata["Info"] == "kept"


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


def test_every_series_of_an_ome_file_follows(path):
    data, name = pixels((2, 3, 2, 16, 32), "uint16"), 'a <"&">\né'
    metadata = {"axes": "ZCYX", "PhysicalSizeX": 300, "PhysicalSizeXUnit": "nm", "PhysicalSizeZ": 2.0}
    with tifffile.TiffWriter(path, ome=True) as file:
        for series in data:
            file.write(series, subifds=1, metadata=metadata | {"Channel": {"Name": ["NAME", "b"]}})
            file.write(series[..., ::2, ::2], subfiletype=1)
        file.write(pixels((5, 6), "uint8"), metadata={"Name": "label"})
    roi = '<ROI ID="ROI:0"><Union><Point ID="Shape:0" X="1" Y="2"/></Union></ROI></OME>'
    xml = tifffile.tiffcomment(path).replace("NAME", "a &lt;&quot;&amp;&quot;&gt;&#10;é").replace("</OME>", roi)
    tifffile.tiffcomment(path, xml.encode())

    header = read_header(path)
    assert header.page_axes == (("R", 2), ("Z", 3)) and "overviews" in header.notes[0]
    assert header.spacing == {"X": Step(0.3, "um"), "Z": Step(2, "um")}
    with tifffile.TiffFile(rewritten(path, factor=2)) as file:
        assert np.array_equal([series.asarray() for series in file.series], data.repeat(2, -1).repeat(2, -2))
        found = tifffile.xml2dict(file.ome_metadata)["OME"]
    for image in found["Image"][:2]:
        assert [image["Pixels"][key] for key in ("SizeX", "SizeY", "PhysicalSizeX", "PhysicalSizeZ")] == [
            64,
            32,
            150,
            2,
        ]
        assert image["Pixels"]["Channel"][0]["Name"] == name
    assert found["ROI"]["Union"]["Point"]["Transform"] == {"A00": 2, "A01": 0, "A02": 0, "A10": 0, "A11": 2, "A12": 0}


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


def ground(path, column, row):
    """The map position of a pixel's centre, by the GeoTIFF specification."""
    with tifffile.TiffFile(path) as file:
        tags = {tag.code: tag.value for tag in file.pages.first.tags}
    place = np.array([column, row]) + 0.5 * (tags[34735][7] == 1)
    if 34264 in tags:
        return (np.reshape(tags[34264], (4, 4)) @ [*place, 0, 1])[:2]
    return tags[33922][3:5] + (place - tags[33922][:2]) * tags[33550][:2] * (1, -1)


@pytest.mark.parametrize("raster_type", [1, 2])
@pytest.mark.parametrize(("origin", "place"), [(None, (7, 13)), ((0, 0.5), (6.5, 12))])
@pytest.mark.parametrize(
    "tags",
    [
        [(33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (1, 2, 0, 5e5, 4e6, 0))],
        [(34264, "d", 16, (8, 6, 0, 5e5, 6, -8, 0, 4e6, 0, 0, 0, 0, 0, 0, 0, 1))],
    ],
)
def test_the_ground_stays_where_it_is(path, raster_type, origin, place, tags):
    keys = (*GEO_KEYS[:7], raster_type, *GEO_KEYS[8:])
    tifffile.imwrite(path, pixels((9, 7), "int16"), extratags=[*tags, (34735, "H", len(keys), keys)])
    assert ground(rewritten(path, factor=3, origin=origin), *place) == pytest.approx(ground(path, 2, 4), abs=1e-6)


def test_gdals_fill_mask_and_names_are_kept(path):
    items = '<GDALMetadata><Item name="STATISTICS_MEAN">1</Item><Item name="UNIT">m</Item></GDALMetadata>'
    mask, tags = pixels((9, 7), "uint8") > 60, [(42113, "s", 0, "-3.40282346639e+38"), (42112, "s", 0, items)]
    with tifffile.TiffWriter(path, shaped=False) as file:
        file.write(pixels((9, 7), "float32"), extratags=tags)
        file.write(mask, subfiletype=4)
    assert read_header(path).nodata == np.finfo("float32").min and read_header(path).shape[0] == 1
    with tifffile.TiffFile(copy := rewritten(path, factor=2)) as file:
        assert np.array_equal(file.pages[1].asarray()[::2, ::2], mask) and file.pages[1].is_mask
        assert file.gdal_metadata == '<GDALMetadata><Item name="UNIT">m</Item></GDALMetadata>'
    assert read_header(copy).nodata == np.finfo("float32").min


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_georeferenced_image_is_stored_as_it_was(path, orientation):
    tags = [(274, "H", 1, orientation), (33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))]
    tifffile.imwrite(path, data := pixels((9, 7), "uint8"), extratags=[*tags, (34735, "H", 12, GEO_KEYS)])
    assert np.array_equal(tifffile.imread(rewritten(path)), data) and facts(rewritten(path)) == facts(path)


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


@pytest.mark.parametrize("table", [RAMP, pixels((3, 256), "uint16") * 2])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_lookup_table_stays_a_table(path, table, dtype):
    data = (np.add.outer(np.arange(32), 3 * np.arange(32)) + pixels((32, 32), "uint8") // 12).astype(dtype)
    tifffile.imwrite(path, data, imagej=True, colormap=table)
    with tifffile.TiffFile(rewritten(path)) as file:
        assert np.array_equal(file.asarray(), data) and np.array_equal(file.pages.first.colormap, table)


@pytest.mark.parametrize("imagej", [False, True])
def test_a_palette_picture_becomes_rgb(path, imagej):
    y, x = np.mgrid[:48, :48]
    picture = Image.fromarray(np.dstack([5 * x, 5 * y, 2 * x + 2 * y]).astype("uint8")).quantize()
    picture = picture.remap_palette(np.random.default_rng(0).permutation(256).tolist())
    table = np.reshape(picture.getpalette(), (256, 3)).T.astype("uint16") * 257
    tifffile.imwrite(path, np.array(picture), colormap=table, imagej=imagej)
    assert np.array_equal(tifffile.imread(rewritten(path)), picture.convert("RGB"))


def test_white_as_zero_keeps_its_values_and_its_look(path):
    tifffile.imwrite(path, data := pixels((9, 7), "uint8"), photometric="miniswhite")
    assert np.array_equal(tifffile.imread(rewritten(path)), data) and facts(rewritten(path)) == facts(path)
    assert np.array_equal(Image.open(rewritten(path, ".png")), 255 - data)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", "raw"), ("CMYK", "tiff_lzw"), ("YCbCr", "raw"), ("RGB", "jpeg"), ("YCbCr", "jpeg")],
)
def test_other_writers_files_look_the_same(path, mode, compression):
    Image.fromarray(2 * pixels((16, 24, 3), "uint8")).convert(mode).save(path, compression=compression)
    before, after = (np.array(Image.open(one).convert("RGB"), int) for one in (path, rewritten(path)))
    if (mode, compression) == ("YCbCr", "raw"):  # which Pillow writes and cannot read back
        before = 2 * pixels((16, 24, 3), "uint8")
    assert np.abs(before - after).max() <= 3


@pytest.mark.parametrize(("bits", "dtype", "scale"), [(4, "uint8", 17), (12, "uint16", 1)])
def test_packed_samples_are_read(path, bits, dtype, scale):
    data = pixels((9, 8), dtype) % 2**bits
    tifffile.imwrite(path, data, bitspersample=bits)
    assert np.array_equal(tifffile.imread(rewritten(path)), data * scale)


@pytest.mark.parametrize("big", [False, True])
def test_exif_passes_into_a_tiff_and_through_it(tmp_path, big):
    Image.fromarray(pixels((9, 7, 3), "uint8")).save(tmp_path / "a.tif", exif=camera_exif(6).tobytes(), big_tiff=big)
    Image.fromarray(pixels((9, 7, 3), "uint8")).save(tmp_path / "a.jpg", exif=camera_exif(6))
    for name, suffix in (("a.tif", ".tif"), ("a.jpg", ".tif"), ("a.tif", ".jpg")):
        assert_camera_exif(rewritten(tmp_path / name, suffix))


def test_a_zeiss_file_becomes_a_calibrated_hyperstack(path):
    data = pixels((2, 3, 9, 7), "uint16")
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO).view(np.recarray)
    info.MagicNumber, info.StructureSize = 67127628, info.nbytes
    info.DimensionX, info.DimensionY, info.DimensionZ, info.DimensionChannels, info.DimensionTime = 7, 9, 2, 3, 1
    info.VoxelSizeX, info.VoxelSizeY, info.VoxelSizeZ = 2e-7, 2e-7, 1e-6
    with tifffile.TiffWriter(source := path.with_suffix(".lsm"), shaped=False, byteorder="<") as file:
        for plane in data:
            tags = [(34412, "B", info.nbytes, info.tobytes())]
            file.write(plane, photometric="rgb", planarconfig="separate", extratags=tags)
            file.write(pixels((3, 4, 5), "uint8"), photometric="rgb", planarconfig="separate", subfiletype=1)
    with tifffile.TiffFile(copy := rewritten(source, ".tif")) as file:
        assert file.is_imagej and file.series[0].axes == "ZCYX" and np.array_equal(file.asarray(), data)
    assert {axis: step.size for axis, step in read_header(copy).spacing.items()} == pytest.approx(
        {"X": 0.2, "Y": 0.2, "Z": 1}
    )


def test_a_size_past_the_limit_is_refused_from_the_header(path):
    tifffile.imwrite(path, pixels((9, 7), "uint8"), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name in ("ImageWidth", "ImageLength"):
            file.filehandle.seek(file.pages.first.tags[name].valueoffset)
            file.filehandle.write(struct.pack("<I", 10**6))
    with pytest.raises(ValueError, match="past the limit"):
        read_image(path)
