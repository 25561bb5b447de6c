import h5py
import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms, ImageOps
from scipy.io import savemat

from deepinv_curvpnp.files.images import read_header, read_image, write_image
from deepinv_curvpnp.files.kernels import read_kernel

KERNEL = np.array([[0.0, 0.125, 0.5], [0.25, 1.0, 0.75]])


def pixels(shape, dtype):
    return (np.random.default_rng(0).random(shape) * (250 if dtype == "uint8" else 30000)).astype(dtype)


def rewritten(path, suffix=None):
    copy = path.with_name(f"copy{suffix or path.suffix}")
    write_image(copy, *read_image(path))
    return copy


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


@pytest.mark.parametrize(
    "text",
    [
        "0 0.125 0.5\n0.25   1 7.5e-1\n",
        "\ufeff0,0.125,0.5\r\n0.25, 1, .75\r\n\r\n",
        "0;0,125;0,5;\n0,25;1;0,75;\n;;;\n",
        "0\t0,125\t0,5\n0,25\t1\t0,75",
        "0 0,125 0,5\n0,25 1 0,75",
        '"0","0,125","0,5"\n"0,25","1","0,75"',
        "# measured\nPoint spread function\na,b,c\n0,0.125,0.5\n0.25,1,0.75 # last",
        "[0 0.125 0.5; 0.25 1 0.75]",
        "[[0, 0.125, 0.5],\n [0.25, 1, 0.75]]",
    ],
)
def test_kernels_as_text(tmp_path, text):
    (tmp_path / "k.txt").write_text(text, "utf-8")
    assert np.array_equal(read_kernel(tmp_path / "k.txt"), KERNEL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3", "Line 2"),
        ("1,,2\n3,4,5", "Line 1"),
        ("1 2\n3 x", "'x'"),
        ("", "no numbers"),
        ("n/a,1,2\n3,4,5", "n/a"),
        ("#DIV/0!,1,2\n3,4,5", "DIV"),
        ("0,1,2\n.1,.2,.3", "header"),
    ],
)
def test_unclear_text_is_refused(tmp_path, text, message):
    (tmp_path / "k.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_kernel(tmp_path / "k.csv")


def test_kernels_as_pictures_and_arrays(tmp_path):
    np.save(tmp_path / "k.npy", KERNEL)
    savemat(tmp_path / "k.mat", {"f": KERNEL, "note": "text", "scale": 2})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["f"] = KERNEL.T
    Image.fromarray((KERNEL * 64000).astype("uint16")).save(tmp_path / "k.png")
    Image.fromarray((KERNEL * 200).astype("uint8")).convert("RGBA").save(tmp_path / "k.tif")
    for path in tmp_path.iterdir():
        kernel = read_kernel(path).squeeze()
        assert np.allclose(kernel / kernel.max(), KERNEL)


def test_unclear_kernel_files_are_refused(tmp_path):
    savemat(tmp_path / "k.mat", {"f": KERNEL, "y": KERNEL})
    with pytest.raises(ValueError, match="f, y"):
        read_kernel(tmp_path / "k.mat")
    Image.fromarray(np.pad(np.zeros((1, 3), "uint8"), 2, constant_values=255)).save(tmp_path / "k.png")
    with pytest.raises(ValueError, match="invert"):
        read_kernel(tmp_path / "k.png")
