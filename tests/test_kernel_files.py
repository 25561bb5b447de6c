import h5py
import numpy as np
import pytest
import tifffile
from matplotlib import image as plot
from matplotlib.figure import Figure
from PIL import Image
from scipy.io import savemat

from deepinv_curvpnp.files.kernels import read_kernel
from deepinv_curvpnp.physics import bicubic_kernel, named_kernel

pytestmark = pytest.mark.filterwarnings("error")
KERNEL = np.array([[0.0, 0.125, 0.5], [0.25, 1.0, 0.75]])
RADIUS = np.hypot(*np.mgrid[-10:11, -10:11])
BEAD = np.exp(-(RADIUS**2) / 4.5)


@pytest.mark.parametrize(
    "text",
    [
        "0 0.125 0.5\n0.25   1 7.5e-1\n",
        "\ufeff0,0.125,0.5\r\n0.25, 1, .75\r\n\r\n",
        "0;0,125;0,5\n0,25;1;0,75\n;;\n",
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
        ("1,nan,2\n3,4,5", "Line 1 has NaN in column 2"),
        ("1,,2\n3,,5", "Column 2 is empty"),
        (",1,2\n,3,5", "Column 1 is empty"),
        ("a,b,c\n1,2,\n3,5,", "Column 3 is empty"),
        ("1,2,\n3,4,\n5,6,", "Column 3 is empty"),
        (",0,1,2\n0,1,2,\n1,3,5,", "Column 4 is empty"),
        ("1,2\n,\n3,5", "Line 2 is empty"),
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


@pytest.mark.parametrize(
    "text",
    [
        ",0,1,2\n0,0,0.125,0.5\n1,0.25,1,0.75",
        "\t1\t2\t3\n1\t0\t0,125\t0,5\n2\t0,25\t1\t0,75",
        '"","V1","V2","V3"\n"1",0,0.125,0.5\n"2",0.25,1,0.75',
        "      0      1     2\n0  0.00  0.125  0.50\n1  0.25  1.000  0.75",
        " ,X0,X1,X2\nY0,0,0.125,0.5\nY1,0.25,1,0.75",
        "y\\x;-1;0;1\n-0,5;0;0,125;0,5\n0,5;0,25;1;0,75",
        "top,0,0.125,0.5\nbottom,0.25,1,0.75",
        "[[0.    0.125\n  0.5  ]\n [0.25  1.\n  0.75 ]]",
    ],
)
def test_plain_labels_are_left_out(tmp_path, text):
    (tmp_path / "k.csv").write_text(text)
    assert np.array_equal(read_kernel(tmp_path / "k.csv"), KERNEL)


@pytest.mark.parametrize("scale", [1 / 7, 1])
@pytest.mark.parametrize("labels", [np.arange(21), np.arange(1, 22), np.linspace(-1, 1, 21)])
def test_labels_that_could_be_values_are_named(tmp_path, labels, scale):
    values = np.rint(1000 * BEAD) * scale
    indexed = np.column_stack([labels, values])
    for table, cause in (
        (indexed, "index"),
        (np.vstack([labels, values]), "header"),
        (np.vstack([[0, *labels], indexed]), "header. The first column looks like an index"),
        (np.column_stack([*np.indices(values.shape).reshape(2, -1), values.ravel()]), "x, y and a value"),
    ):
        np.savetxt(tmp_path / "k.csv", table, delimiter=",")
        with pytest.raises(ValueError, match=cause):
            read_kernel(tmp_path / "k.csv")


def test_a_separator_at_each_lines_end_is_named_and_passed_over(tmp_path):
    (tmp_path / "k.csv").write_text("0;0,125;0,5;\n0,25;1;0,75;\n;;;\n")
    with pytest.warns(UserWarning, match="column 4 is empty"):
        assert np.array_equal(read_kernel(tmp_path / "k.csv"), KERNEL)


def test_nan_in_an_array_is_named(tmp_path):
    np.save(tmp_path / "k.npy", np.where(KERNEL == 1, np.nan, KERNEL))
    with pytest.raises(ValueError, match="NaN in row 2, column 2"):
        read_kernel(tmp_path / "k.npy")


@pytest.mark.parametrize("name", ["gaussian:1.5", "disk:4", "motion:11,30"])
@pytest.mark.parametrize(("offset", "noise"), [(100, 10), (2000, 20), (30, 0), (-40, 5)])
@pytest.mark.parametrize("margin", [2, 12])
def test_a_cameras_offset_is_removed(tmp_path, name, offset, noise, margin):
    clean = np.pad(named_kernel(name)[0, 0].numpy(), margin)
    bead = 3000 * clean / clean.max() + np.random.default_rng(0).normal(offset, noise, clean.shape)
    tifffile.imwrite(tmp_path / "k.tif", bead.astype("float32"))
    with pytest.warns(UserWarning, match="offset of"):
        found = read_kernel(tmp_path / "k.tif")
    assert np.abs(found / found.sum() - clean).sum() < 0.05


@pytest.mark.parametrize(
    "kernel",
    [
        *(np.exp(-(RADIUS**2) / (2 * width**2)) for width in (1, 3, 5, 8, 30)),
        *((1 + RADIUS**2 / 4) ** -power for power in (1, 1.5, 2.5)),
        BEAD[7:-7, 7:-7],
        np.ones((9, 9)),
        np.pad(np.ones((4, 4)), 4),
        (RADIUS <= 10) * 1.0,
        np.eye(9),
        np.arange(49.0).reshape(7, 7),
        np.sinc(RADIUS / 3) ** 2,
        bicubic_kernel(4)[0, 0].double().numpy(),
    ],
)
def test_a_kernels_own_wings_are_left_alone(tmp_path, kernel):
    np.savetxt(tmp_path / "k.txt", kernel)
    assert np.array_equal(read_kernel(tmp_path / "k.txt"), kernel)


@pytest.mark.parametrize("colours", ["viridis", "jet", "hot", "inferno", "cividis", "coolwarm", "Blues", "turbo"])
def test_false_colour_is_refused(tmp_path, colours):
    suffix = ".jpg" if colours in ("cividis", "turbo") else ".png"
    plot.imsave(tmp_path / f"k{suffix}", BEAD, cmap=colours)
    with pytest.raises(ValueError, match=r"false colour|invert"):
        read_kernel(tmp_path / f"k{suffix}")


def test_a_grey_plot_is_refused(tmp_path):
    figure = Figure(figsize=(2, 2))
    figure.subplots().imshow(BEAD, cmap="gray")
    figure.savefig(tmp_path / "figure.png")
    plot.imsave(tmp_path / "blocks.png", np.kron(BEAD, np.ones((5, 5))), cmap="gray")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="plot"):
            read_kernel(path)


@pytest.mark.parametrize(("tint", "widths"), [((0, 1, 0.2), (1, 1, 1)), ((1, 0.9, 0.7), (0.7, 1, 1.4))])
def test_a_coloured_bead_is_averaged(tmp_path, tint, widths):
    bead = np.rint(np.dstack([255 * share * BEAD**power for share, power in zip(tint, widths, strict=True)]))
    Image.fromarray(bead.astype("uint8")).save(tmp_path / "k.png")
    assert np.array_equal(read_kernel(tmp_path / "k.png"), bead.mean(2))


def test_a_huge_kernel_is_refused_unread(tmp_path):
    np.lib.format.open_memmap(tmp_path / "k.npy", "w+", "uint8", (3000, 3000))
    with h5py.File(tmp_path / "k.mat", "w") as file:
        file.create_dataset("k", (10**5, 10**5), "float64")
    (tmp_path / "k.txt").write_text("x " * 3000 + "\n" + "1 " * 3000)
    with (tmp_path / "k.csv").open("wb") as file:
        file.truncate(10**8)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="past the limit"):
            read_kernel(path)
