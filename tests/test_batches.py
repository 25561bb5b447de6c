import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.files.atomic import atomic, clear_drafts, lock_folder
from deepinv_curvpnp.training import ImageFiles

from .pictures import pixels

ROOT = Path(__file__).parents[1]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and resource limits")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line, and return its status and its complaints."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), capsys.readouterr().err.splitlines())


def save(*paths, size=(16, 16)):
    for seed, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels((*size, 3), "uint8", seed)).save(path)


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_a_phones_folder_gives_a_result_for_each_picture_and_counts_the_rest(run):
    save("in/a.avif", "in/a.png", "in/b.gif", "in/c.bmp", "in/d.jfif", "in/e.ppm")
    Path("in/f.HEIC").write_bytes((ROOT / "tests" / "data" / "turned.heic").read_bytes())
    Image.new("RGBA", (16, 16), (9, 9, 9, 9)).save("in/g.jpg", "WEBP")
    for name in ("h.MOV", "i.MOV", "j.CR2", ".hidden"):
        Path("in", name).touch()
    status, lines = run("denoise in -o out")
    assert status == 0 and listing("out") == [
        "a.avif.png",
        "a.png",
        "b.png",
        "c.bmp",
        "d.jfif",
        "e.ppm",
        "f.png",
        "g.png",
    ]
    assert sum("written as .png" in line for line in lines) == 4 and "transparency" in lines[-2]
    assert "passed over 3 other files: 2 .mov, 1 .cr2" in lines[-1] and "develop" in lines[-1]
    assert run("denoise in -o out --skip-existing") == (0, lines[-1:])
    assert "can be written" in run("denoise in/f.HEIC -o f.heic")[1][0]


def test_a_formats_size_limit_is_refused_before_the_work(run, monkeypatch):
    save("a.png", size=(2, 9000))
    monkeypatch.setitem(sys.modules, "deepinv_curvpnp.cli.worker", None)
    status, (line,) = run("upscale a.png --factor 2 -o a.webp")
    assert status == 1 and "16,383" in line


def test_an_enlargement_under_a_kernel_keeps_its_place_on_the_map(run):
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 100, 200, 0))]
    tifffile.imwrite("a.tif", pixels((16, 16), "uint16"), extratags=tags)
    for option, corner in (("", (100, 200)), ("--kernel gaussian:1", (102.5, 197.5))):
        assert run(f"upscale a.tif --factor 2 {option} -o b.tif --overwrite") == (0, [])
        with tifffile.TiffFile("b.tif") as file:
            assert file.pages.first.tags[33922].value[3:5] == corner


@pytest.mark.parametrize("output", ["in/raw", "in/../in/raw/", pytest.param("link", marks=posix)])
def test_nothing_in_an_input_folder_is_replaced(run, output):
    save("in/p.png", "in/q.png", "in/raw/p.png", "in/raw/r.png")
    if output == "link":
        Path("link").symlink_to("in/raw")
    original = Path("in/raw/p.png").read_bytes()
    status, lines = run(f"denoise in -o {output} --overwrite")
    assert status == 1 and "even with --overwrite" in lines[0]
    status, (line,) = run(f"denoise in -o {output} --skip-existing")
    assert status == 0 and "1 in the output folder" in line
    assert Path("in/raw/p.png").read_bytes() == original and listing("in/raw") == ["p.png", "q.png", "r.png"]


def test_patterns_are_expanded_unless_they_are_names(run):
    save("a1.png", "a2.png", "a[1].png", "b.png")
    assert run("denoise a?.png -o some")[0] == 0 and listing("some") == ["a1.png", "a2.png"]
    assert run("denoise a[1].png -o one")[0] == 0 and listing("one") == ["a[1].png"]
    assert "no such file" in run("denoise c*.png -o none")[1][0]


@posix
@pytest.mark.parametrize("line", ["loop.png -o x.png", "loop.png -o out", "in -o loop.png/", "in -o loop.png/x/"])
def test_a_loop_of_links_gives_one_line(run, line):
    save("in/a.png", "in/b.png")
    Path("loop.png").symlink_to("loop.png")
    status, (complaint,) = run(f"denoise {line}")
    assert status == 1 and os.strerror(errno.ELOOP) in complaint


@posix
def test_a_linked_folder_is_counted_and_not_followed(run):
    save("in/a.png")
    Path("in/again").symlink_to(".")
    status, (line,) = run("denoise in -o out")
    assert status == 0 and listing("out") == ["a.png"] and "1 folder" in line


def test_a_full_disk_ends_a_batch_with_one_line(run, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    save("in/a.png", "in/b.png")
    monkeypatch.setattr(os, "fsync", fail)
    status, (line,) = run("denoise in -o out")
    assert status == 1 and "No space" in line and "a.png" in line and listing("out") == []


@posix
@pytest.mark.parametrize("write", [lambda file: torch.save(torch.ones(10**5), file), np.ones(10**5).tofile])
def test_a_write_that_finds_no_room_says_so_whoever_made_it(tmp_path, write):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, limits[1]))
    try:
        with (
            pytest.raises(OSError, match=r"large.*a\.bin"),
            atomic(tmp_path / "a.bin") as draft,
            draft.open("wb") as file,
        ):
            write(file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert listing(tmp_path) == []


def test_a_killed_run_leaves_no_lock_and_its_drafts_are_cleared(run, tmp_path):
    script = (
        "import pathlib, sys; from deepinv_curvpnp.files.atomic import atomic, lock_folder\n"
        "out = pathlib.Path(sys.argv[1])\n"
        "with lock_folder(out), atomic(out / 'b.png') as draft: print(flush=True); input()"
    )
    out, pipes = tmp_path / "out", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, out], cwd=ROOT, **pipes) as other:
        other.stdout.readline()
        alive = listing(out)
        clear_drafts(out)
        assert listing(out) == alive and len(alive) == 3
        with pytest.raises(OSError, match="Another run is using"), lock_folder(out):
            pass
        other.kill()
    save("a.png")
    assert run("denoise a.png -o out/")[0] == 0 and listing(out) == [".curvpnp.lock", "a.png"]
    with lock_folder(out), pytest.raises(OSError, match="Another run is using"), lock_folder(out):
        pass
    assert listing(out) == ["a.png"]


def test_a_folder_can_be_listed_as_the_first_release_did(run):
    save("in/a.png", "in/b.bmp", "in/c.tif")
    tifffile.imwrite("in/d.tif", np.ones((8, 8)))
    assert len(ImageFiles("in")) == 4 and [path.name for path in ImageFiles("in", narrow=True).paths] == [
        "a.png",
        "c.tif",
    ]
