import deepinv as dinv
import numpy as np
import pytest
import torch
from scipy import ndimage

from deepinv_curvpnp.benchmark import Setup, Table, quality_table, speed, speed_table
from deepinv_curvpnp.benchmark.protocols import aligned_psnr, scores
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.files.images import write_image

from .helpers import noisy, sample, shake


@pytest.fixture
def setup(tmp_path):
    for name in ("levin_1", "levin_4", "usrnet_2"):
        np.save(tmp_path / f"{name}.npy", shake()[0, 0])
    images = dinv.datasets.TensorDataset(x=sample(24), use_dict_output=True)
    return Setup(images, "cbsd68", tmp_path, noisy=noisy(sample(24), 10))


def test_scores_are_of_eight_bit_files():
    x = torch.full((1, 3, 16, 16), 100 / 255)
    found = scores(x + 5.3 / 255, x, border=2)
    assert found["psnr"] == pytest.approx(20 * np.log10(255 / 5), abs=1e-3)
    assert found["y"] == pytest.approx(found["psnr"] + 20 * np.log10(255 / 219), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "rows", "column", "low", "high"),
    [
        ("paper-1", "20", "PSNR", 24, 40),
        ("paper-6", "16", "PSNR of Y", 22, 40),
        ("upscale", "7.65", "calls", 2, 5),
        ("schedules", "levin_4", "annealed", 24, 40),
        ("shortcuts", "levin_4", "deblur, fast", 20, 40),
        ("noise-estimates", "30", "gaussian", 27, 33),
        ("parameter-map", "0.5", "rho 1", 24, 40),
        ("convergence", "annealed", "8", 24, 40),
        ("tradeoff", "fast", "PSNR", 24, 40),
        ("photon-points", "beads", "gain", 0, 15),
        ("real-noise", "", "PSNR", 32, 45),
    ],
)
def test_quality_tables(setup, name, rows, column, low, high):
    setup.rows = rows
    (row,) = quality_table(name, setup).rows
    assert low <= row[column] <= high


def test_a_shift_costs_an_aligned_score_nothing():
    x = sample(64)
    moved = torch.from_numpy(ndimage.shift(x.numpy(), (0, 0, 3.25, -5), mode="reflect"))
    assert aligned_psnr(moved, x, 10) > 41 and aligned_psnr(noisy(x, 2.55).roll(7, -1), x, 10) == pytest.approx(
        40, abs=0.3
    )


def test_drunet_runs_where_its_weights_are_given(setup, tmp_path):
    torch.save(dinv.models.DRUNet(pretrained=None).state_dict(), tmp_path / "drunet.pth")
    setup.drunet, setup.rows = tmp_path / "drunet.pth", "25"
    (row,) = quality_table("denoise", setup).rows
    assert row["DRUNet"] < row["PSNR"] and row["published"] == "DRUNet 31.69"  # those weights are random


def test_the_speed_table_pairs_a_feature_with_its_peer(monkeypatch):
    monkeypatch.setattr(speed, "_ENOUGH_SECONDS", 0)
    rows = speed_table(["32"], rows="CUNet").rows
    assert [(row["feature"], row["peer"]) for row in rows] == [("denoise: CUNet", "DRUNet")]
    assert "peer" not in speed_table(["32"], rows="CUNet", with_peers=False).rows[0]


def test_an_open_border_costs_little_a_kernels_width_in(setup):
    smooth = torch.nn.functional.interpolate(sample(64), scale_factor=2, mode="bicubic")
    setup.images = dinv.datasets.TensorDataset(x=smooth, use_dict_output=True)
    (row,) = quality_table("borders", setup).rows
    assert row["periodic"] > 30 and row["difference"] > -0.2


def test_names_stay_text():
    assert Table([{"a|b": "<i>*x*"}], "$5").markdown() == "| a\\|b |\n| --- |\n| \\<i\\>\\*x\\* |\n\n\\$5\n"


def test_the_command_writes_its_table_once(tmp_path, capsys):
    write_image(tmp_path / "set" / "a.png", (255 * sample(24)).byte().numpy())
    words = ["benchmark", "denoise", "--images", str(tmp_path / "set"), "-o", str(tmp_path)]
    assert main(words) == 0
    text = (tmp_path / "denoise.md").read_text()
    assert text in capsys.readouterr().out and "noise 50" in text and torch.__version__.split("+")[0] in text
    assert main(words) == 1 and "--overwrite" in capsys.readouterr().err
