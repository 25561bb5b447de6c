import numpy as np
import pytest
import tifffile
from PIL import Image

from deepinv_curvpnp.files.images import read_header, read_image

from .pictures import RAMP, facts, pixels, rewritten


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
