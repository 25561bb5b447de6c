import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms, ImageOps

from deepinv_curvpnp.files.images import read_header, read_image, write_image

from .pictures import pixels, rewritten


@pytest.mark.parametrize(
    ("suffix", "dtype", "pages", "channels"),
    [
        *((".png", dtype, 1, channels) for dtype in ("uint8", "uint16") for channels in (1, 3)),
        *((".tif", dtype, 3, channels) for dtype in ("uint8", "uint16", "int16", "float32") for channels in (1, 3)),
        (".tif", "float32", 1, 5),
        (".webp", "uint8", 1, 3),
        (".npy", "float16", 2, 3),
    ],
)
def test_round_trips_are_exact(tmp_path, suffix, dtype, pages, channels):
    original = pixels((pages, channels, 9, 7), dtype)
    write_image(tmp_path / f"a{suffix}", original)
    found, _ = read_image(rewritten(tmp_path / f"a{suffix}"))
    assert found.dtype == dtype and np.array_equal(found, original)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
@pytest.mark.parametrize(("shape", "photometric"), [((5, 9, 7), "minisblack"), ((9, 7, 3), "rgb"), ((9, 7, 4), "rgb")])
def test_scientific_tiffs_keep_their_numbers(tmp_path, dtype, shape, photometric):
    original = pixels(shape, dtype)
    tifffile.imwrite(tmp_path / "a.tif", original, photometric=photometric)
    found = tifffile.imread(rewritten(tmp_path / "a.tif"))
    assert found.dtype == dtype and np.array_equal(found, original)


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 1), (9, 7, 3), (3, 9, 7), (6, 9, 7), (2, 3, 9, 7), (2, 9, 7, 3)])
def test_arrays_keep_their_layout(tmp_path, shape):
    np.save(tmp_path / "a.npy", original := np.asfortranarray(pixels(shape, ">f4")))
    assert read_header(tmp_path / "a.npy").shape[2:] == (9, 7)
    assert np.array_equal(np.load(rewritten(tmp_path / "a.npy")), original)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_alpha_is_kept(tmp_path, mode):
    image = Image.fromarray(pixels((9, 7, 4), "uint8"))
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / "a.png")
    assert read_header(tmp_path / "a.png").alpha
    before, after = (
        np.array(Image.open(path).convert("RGBA")) for path in (tmp_path / "a.png", rewritten(tmp_path / "a.png"))
    )
    assert np.array_equal(before, after)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_once(tmp_path, suffix, orientation):
    marked, exif, path = np.zeros((24, 40, 3), "uint8"), Image.Exif(), tmp_path / f"a{suffix}"
    marked[:8, :16], exif[0x0112] = 255, orientation
    Image.fromarray(marked).save(path, exif=exif)
    with path.open("rb") as before, rewritten(path).open("rb") as after:
        shown, copy = (np.array(ImageOps.exif_transpose(Image.open(file)))[..., 0] > 128 for file in (before, after))
    assert np.array_equal(shown, copy) and np.array_equal(read_image(path)[0][0, 0] > 128, shown)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_the_colour_profile_is_kept(tmp_path, suffix):
    profile = pyvips.Image.black(1, 1, bands=3).copy(interpretation="srgb").icc_transform("p3").get("icc-profile-data")
    assert profile != ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (16, 16), (200, 30, 90)).save(tmp_path / "a.png", icc_profile=profile)
    copy = Image.open(rewritten(tmp_path / "a.png", suffix))
    assert copy.info["icc_profile"] == profile and np.abs(np.array(copy).astype(int) - (200, 30, 90)).max() <= 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".npy"])
def test_a_truncated_file_is_refused(tmp_path, suffix):
    write_image(path := tmp_path / f"a{suffix}", pixels((1, 3, 64, 64), "uint8"))
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match="cannot be read"):
        read_image(path)


@pytest.mark.parametrize(
    ("shape", "dtype", "name", "lost"),
    [
        ((1, 3, 4, 4), "uint16", "a.jpg", "uint16"),
        ((2, 1, 4, 4), "uint8", "a.png", "pages"),
        ((1, 1, 4, 4), "float32", "a.png", "float"),
    ],
)
def test_a_format_that_would_lose_data_is_refused(tmp_path, shape, dtype, name, lost):
    with pytest.raises(ValueError, match=lost):
        write_image(tmp_path / name, pixels(shape, dtype))
    assert not any(tmp_path.iterdir())
