"""What surrounds the GPU's work, checked without one."""

import threading
from contextlib import contextmanager
from functools import partial

import pytest
import torch
from deepinv.models import DRUNet

from deepinv_curvpnp import CUNet, hardware
from deepinv_curvpnp.benchmark import gpu as table
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.files.images import write_image
from deepinv_curvpnp.models.engines import Engine, gpu
from deepinv_curvpnp.optim import muon
from deepinv_curvpnp.training import Crops, ImageFiles, RecipeTrainer, run, train
from deepinv_curvpnp.training.feed import batches

from .helpers import TINY, sample


@contextmanager
def convolving_in(precision):
    before, torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.conv.fp32_precision, precision
    try:
        yield
    finally:
        torch.backends.cudnn.conv.fp32_precision = before


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_VALIDATION_CROPS", 1)
    monkeypatch.setattr("deepinv_curvpnp.training.trainer._CHECKPOINTS", 2)
    for number, image in enumerate(sample(64).split(32, -1)):
        write_image(tmp_path / "images" / f"{number}.png", (255 * image).byte().numpy())
    return tmp_path / "images"


@pytest.mark.parametrize(
    ("capabilities", "builds", "chosen"),
    [
        ([(6, 1)], ["sm_75", "sm_90", "compute_90"], "cpu"),
        ([(6, 1), (8, 9)], ["sm_75", "sm_86"], "cuda:1"),
        ([(12, 0)], ["sm_75", "sm_90a"], "cpu"),
        ([(12, 0)], ["sm_75", "compute_90"], "cuda:0"),
        ([(9, 4)], ["gfx942"], "cuda:0"),
    ],
)
def test_only_a_gpu_that_torch_has_kernels_for_is_chosen(monkeypatch, capabilities, builds, chosen):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: builds)
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    assert str(hardware.choose_device()) == chosen


@pytest.mark.parametrize("setting", ["ieee", "tf32"])
def test_the_newer_precision_settings_are_read(setting):
    with convolving_in(setting):
        assert hardware.convolves_in_tf32() == (setting == "tf32")


def test_without_nccl_gpus_talk_through_gloo(monkeypatch):
    backends = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "job")
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(hardware.dist, "is_nccl_available", lambda: False)
    monkeypatch.setattr(hardware.dist, "init_process_group", lambda backend, timeout: backends.append(backend))
    monkeypatch.setattr(hardware.dist, "destroy_process_group", lambda: None)
    with hardware.process_group(torch.device("cuda", 0)):
        assert backends == ["gloo"]


def test_threads_cut_the_same_batches_in_the_same_order(folder):
    crops, before = Crops(ImageFiles(folder, cache=1), 16, zooms=(0.5, 1, 1.6)), threading.active_count()
    ranges = [range(first, first + 3) for first in range(0, 90, 10)]
    alone, threaded = (list(batches(crops, iter(ranges), torch.device(name))) for name in ("cpu", "meta"))
    torch.testing.assert_close(threaded, alone)
    assert threading.active_count() == before


def weights_with_gradients():
    torch.manual_seed(0)
    shapes = [(32, 8, 1, 1), (8, 32, 1, 1), (12, 8, 2, 2), (5, 1, 1, 1)]
    weights = [torch.randn(shape).contiguous(memory_format=torch.channels_last) for shape in shapes]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    return weights


@pytest.mark.parametrize("padded", [False, True])
def test_muon_takes_torchs_steps(monkeypatch, padded):
    if padded:
        monkeypatch.setattr(muon, "_stack_for", lambda shape, device: ())
    *matrices, other = weights_with_gradients()
    theirs = [weight.permute(0, 2, 3, 1).flatten(1).clone() for weight in matrices]
    ours = muon.MuonAdam(matrices, [other], 0.1, 0.9, (0.5, 0))
    reference = torch.optim.Muon(theirs, 0.1, 0.5, 0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for weight, matrix in zip(matrices, theirs, strict=True):
            matrix.grad = weight.grad.normal_().permute(0, 2, 3, 1).flatten(1).clone()
        ours.step()
        reference.step()
    torch.testing.assert_close([w.permute(0, 2, 3, 1).flatten(1) for w in matrices], theirs, atol=6e-3, rtol=0)


def test_a_dropped_step_leaves_no_trace():
    results = []
    for dropped in (0, 1):
        weights = weights_with_gradients()
        optimiser, gradients = muon.MuonAdam(weights[:3], weights[3:], 0.1, 0.9, (0.5, 0.5)), [w.grad for w in weights]
        for failed in [1.0] * dropped + [0.0]:
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient * (torch.nan if failed else 1)
            optimiser.found_inf = torch.tensor(failed)
            optimiser.step()
        results.append(weights)
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_out_of_memory_is_one_line_and_a_smaller_batch_resumes_at_the_same_rate(folder, tmp_path, monkeypatch, capsys):
    step, start = RecipeTrainer.step, tmp_path / "start.safetensors"
    CUNet(None, size=TINY).save(start)

    def greedy(self):
        if self.stage.batch > 4 or (self.done == 3 and self.stage.batch > 2):
            raise torch.OutOfMemoryError("CUDA out of memory.\nMany lines follow.")
        step(self)

    monkeypatch.setattr(RecipeTrainer, "step", greedy)
    words = ["train", str(folder), "--from", str(start), "--steps", "5", "--patch", "16", "-o", str(tmp_path / "run")]
    for batch, advice in (("8", "choose a smaller batch"), ("4", "resume with a smaller batch")):
        assert main([*words, "-q", "--batch", batch]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert f"{batch} crops of 16 pixels: {advice}" in line
    rate = torch.load(tmp_path / "run" / "checkpoint.pt")["settings"]["lr"]
    options = {"start": start, "steps": 5, "patch": 16, "batch": 2, "resume": True}
    for name, value in (("lr", 1.0), ("patch", 24)):
        with pytest.raises(ValueError, match=name):
            train(folder, tmp_path / "run", **options | {name: value})
    assert train(folder, tmp_path / "run", **options).metadata["training"]["peak_lr"] == rate


def test_the_gpu_table_catches_an_engine_that_is_wrong(monkeypatch, capsys):
    class Wrong(Engine):
        def merge(self, up, coarse, skip):
            return 0.9 * up(coarse) + skip

    assert main(["benchmark", "gpu", "--device", "cpu"]) == 1 and "needs an NVIDIA GPU" in capsys.readouterr().err
    small = partial(DRUNet, nc=(4, 4, 4, 4), nb=1)
    monkeypatch.setattr(table.dinv.models, "DRUNet", small)
    monkeypatch.setattr(table, "_milliseconds", lambda work, device: 1.0)
    monkeypatch.setattr(table, "_CALLS", 1)
    monkeypatch.setattr(gpu, "engine", lambda *args: Wrong())
    with torch.no_grad():
        checks = {row["method"]: row["check"] for row in table._denoising(sample(16, 64)) if "check" in row}
    assert checks == {"CUNet, plain": "ok", "CUNet, triton": table.FAILED}
