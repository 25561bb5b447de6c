import numpy as np
import pytest
import tifffile
from PIL import Image

from deepinv_curvpnp.files.header import Step
from deepinv_curvpnp.files.images import read_header

from .pictures import RAMP, assert_camera_exif, camera_exif, facts, pixels, rewritten

GEO_KEYS = (1, 1, 0, 2, 1025, 0, 1, 1, 3072, 0, 1, 32633)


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
