import errno
import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from deepinv_curvpnp import CUNet, deblur
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.files.images import read_image, write_image
from deepinv_curvpnp.models.weights import write_weights
from deepinv_curvpnp.physics import Blur, named_kernel

from .helpers import noisy, psnr, sample, shake


def save(path, x):
    write_image(path, (255 * x.clamp(0, 1)).round().byte().numpy())
    return path


def load(path):
    return torch.from_numpy(read_image(path)[0]) / 255


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a.png", noisy(sample(32), 20))
    return lambda *words: main([str(word) for word in words])


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_denoise_reports_and_compares(run, tmp_path, capsys):
    assert run("denoise", "a.png", "-o", "b.png", "--json", "--compare") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["sigma"] == [pytest.approx(20, rel=0.1)] and found["iterations"] == [1] and found["seconds"] > 0
    assert psnr(load(tmp_path / "b.png"), sample(32)) > 30
    assert load(tmp_path / "b.compare.png").equal(torch.cat([load(tmp_path / "a.png"), load(tmp_path / "b.png")], -1))
    assert run("denoise", "a.png", "-o", "c.png", "--sigma", 6, "--strength", 2) == 0
    assert "noise level 12," in capsys.readouterr().out


def test_deblur_is_the_function_and_repeats(run, tmp_path):
    y = load(save(tmp_path / "y.png", noisy(Blur(shake()).A(sample(40)), 3)))
    np.savetxt("k.txt", shake()[0, 0].flip(0, 1))
    assert run("deblur", "y.png", "--kernel", "k.txt", "--flip-kernel", "-o", "x.png") == 0
    assert (load(tmp_path / "x.png") - deblur(y, shake()).clamp(0, 1)).abs().max() < 0.6 / 255


def test_a_named_kernel_equals_its_file_and_applies_as_displayed(run, tmp_path):
    np.save("k.npy", named_kernel("motion:5,30")[0, 0])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open("a.png").transpose(Image.ROTATE_90).save("turned.png", exif=exif)
    assert run("deblur", "a.png", "--kernel", "k.npy", "-o", "x.png") == 0
    assert run("deblur", "turned.png", "--kernel", "motion:5,30", "-o", "z.png") == 0
    assert psnr(load(tmp_path / "x.png"), load(tmp_path / "z.png")) > 60


def test_a_stack_keeps_its_pages_depth_and_units(run):
    stack = (4000 * noisy(sample(24).transpose(0, 1), 10)).clamp(0, 4095).numpy().astype("uint16")[:, 0]
    tifffile.imwrite("s.tif", stack, photometric="minisblack")
    assert run("upscale", "s.tif", "--factor", 2, "-o", "big.tif") == 0
    result = tifffile.imread("big.tif")
    assert result.dtype == "uint16" and result.shape == (3, 48, 48) and len(np.unique(result[0])) > 256
    assert result.mean((1, 2)) == pytest.approx(stack.mean((1, 2)), rel=0.01)


def test_dropout_writes_its_uncertainty(run):
    assert (
        run(
            "deblur", "a.png", "--kernel", "disk:2", "--method", "dropout", "--steps", 3, "--uncertainty", "-o", "x.png"
        )
        == 0
    )
    spread = tifffile.imread("x.uncertainty.tif")
    assert spread.shape == (32, 32, 3) and spread.min() > 0


def test_a_batch_goes_on_past_a_bad_file(run, tmp_path, capsys):
    folder = tmp_path / "in"
    for name in ("a.png", "été 图 [1].png", "sub/b.JPG", "\x1b[31m.png"):
        save(folder / name, sample(16))
    (folder / "bad.png").write_bytes((tmp_path / "a.png").read_bytes()[:900])
    (folder / "notes.txt").write_text("hello")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert run("denoise", "in", "-o", "in/out") == 1
    out, err = capsys.readouterr()
    assert "bad.png" in err and "\x1b" not in out + err
    assert names(folder / "out") == ["\x1b[31m.png", "a.png", "sub/b.JPG", "été 图 [1].png"]
    assert all(path.read_bytes() == contents for path, contents in before.items())

    save(folder / "bad.png", sample(16))
    assert run("denoise", "in", "-o", "in/out", "--skip-existing") == 0
    assert capsys.readouterr().out.count("already done") == 4 and len(names(folder / "out")) == 5


def test_nothing_is_overwritten_unasked(run, tmp_path, capsys):
    original = (tmp_path / "a.png").read_bytes()
    (tmp_path / "link.png").hardlink_to(tmp_path / "a.png")
    save(tmp_path / "b.png", sample(8)), save(tmp_path / "other" / "A.png", sample(8))
    for message, words in [
        ("is an input", ["a.png", "-o", "a.png", "--overwrite"]),
        ("is an input", ["a.png", "-o", ".", "--overwrite"]),
        ("is an input", ["a.png", "-o", "link.png", "--overwrite"]),
        ("--overwrite", ["a.png", "-o", "b.png"]),
        ("would both be written", ["a.png", "other/A.png", "-o", "out"]),
        ("need a folder", ["a.png", "b.png", "-o", "c.png"]),
    ]:
        assert run("denoise", *words) == 1
        assert message in capsys.readouterr().err
    assert (tmp_path / "a.png").read_bytes() == original and load(tmp_path / "b.png").shape[-1] == 8
    assert run("denoise", "a.png", "-o", "b.png", "--overwrite") == 0 and load(tmp_path / "b.png").shape[-1] == 32


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["deblur", "a.png", "--method", "dropout"], "motion:LENGTH,ANGLE"),
        (["deblur", "a.png", "--kernel", "missing.png"], "no kernel file"),
        (["deblur", "a.png", "--kernel", "disk:40"], "larger than the image"),
        (["deblur", "a.png", "--kernel", "disk:2", "--uncertainty"], "--method dropout"),
        (["denoise", "missing.png"], "no such file"),
        (["denoise", "a.png", "--weights", "a.png"], "damaged"),
        (["denoise", "a.png", "--device", "abacus"], "cannot be used"),
        (["denoise", "a.png", "--range", 0, 1], "range"),
    ],
)
def test_mistakes_get_one_clear_line(run, tmp_path, capsys, words, message):
    assert run(*words, "-o", "x.png") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and names(tmp_path) == ["a.png"]


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 1)]
)
def test_a_failed_write_leaves_nothing(run, tmp_path, monkeypatch, failure, status):
    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    assert run("denoise", "a.png", "-o", "x.png") == status and names(tmp_path) == ["a.png"]


def test_a_bad_result_or_no_memory_writes_nothing(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(CUNet, "_denoise", lambda self, x, *rest: x * torch.nan)
    assert run("denoise", "a.png", "-o", "x.png") == 1 and "NaN" in capsys.readouterr().err
    monkeypatch.setattr(CUNet, "_denoise", lambda self, x, *rest: torch.empty(2**55))
    assert run("denoise", "a.png", "-o", "x.png") == 1 and "--tile" in capsys.readouterr().err
    assert names(tmp_path) == ["a.png"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--help"], "denoise"),
        (["denoise", "huge.png", "-o", "x.png"], "past the limit"),
        (["deblur", "a.png", "--kernel", "huge.png", "-o", "x.png"], "past the limit"),
        (["deblur", "a.png", "--kernel", "gaussian:100", "-o", "x.png"], "larger than the image"),
        (["denoise", "a.png", "--weights", "absurd.safetensors", "-o", "x.png"], "declares"),
    ],
)
def test_help_and_refusals_do_not_wait_for_torch(run, tiny, tmp_path, monkeypatch, words, expected):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    write_weights("absurd.safetensors", tiny.state_dict(), tiny.architecture | {"channels": 10**9})
    contents = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + contents[24:29]
    (tmp_path / "huge.png").write_bytes(contents[:12] + header + struct.pack(">I", zlib.crc32(header)) + contents[33:])
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "deepinv_curvpnp", *words], capture_output=True, text=True
    )
    assert expected in done.stdout + done.stderr and " torch\n" not in done.stderr


def test_ranks_share_the_files_only_under_torchrun(run, tmp_path, monkeypatch):
    for number in range(3):
        save(tmp_path / "in" / f"{number}.png", sample(8))
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert run("denoise", "in", "-o", "alone") == 0 and len(names(tmp_path / "alone")) == 3
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    for rank, expected in (("1", ["1.png"]), ("0", ["0.png", "1.png", "2.png"])):
        monkeypatch.setenv("RANK", rank)
        assert run("denoise", "in", "-o", "out") == 0 and names(tmp_path / "out") == expected
