import copy
import csv
import subprocess
import sys
from dataclasses import replace

import deepinv as dinv
import pytest
import torch
from torch.utils.data import DataLoader

from deepinv_curvpnp import CUNet, CurvPnP
from deepinv_curvpnp.cli.main import main
from deepinv_curvpnp.files.images import write_image
from deepinv_curvpnp.physics import Blur
from deepinv_curvpnp.training import (
    RECIPES,
    BlindDenoising,
    CameraNoise,
    Crops,
    DenoisingLoss,
    ImageFiles,
    MixedWhiteNoise,
    NoiseEstimationLoss,
    RecipeTrainer,
    SupervisedAttentionLoss,
    run,
    train,
)
from deepinv_curvpnp.training.conditioning import condition, folded_weights

from .helpers import TINY, noisy, psnr, sample, shake

SMALL = {"size": TINY, "patch": 16, "batch": 2}


@pytest.fixture(autouse=True)
def _short_validation(monkeypatch):
    monkeypatch.setattr(run, "_VALIDATION_CROPS", 1)
    monkeypatch.setattr("deepinv_curvpnp.training.trainer._CHECKPOINTS", 2)


@pytest.fixture
def folder(tmp_path):
    for number, image in enumerate(sample(120).split(60, -1)):
        write_image(tmp_path / "images" / f"{number}.png", (255 * image).byte().numpy())
    return tmp_path / "images"


def same(a, b):
    return all(torch.equal(*pair) for pair in zip(a.parameters(), b.parameters(), strict=True))


def test_the_papers_losses(tiny):
    x, model = sample(16).repeat(2, 1, 1, 1), BlindDenoising(tiny).train()
    physics = dinv.physics.Denoising(dinv.physics.GaussianNoise(torch.tensor([0.1, 0.2])))
    y = physics(x)
    model(y, physics)
    parts, level = tiny.decompose(y), torch.tensor([0.1, 0.2]).view(2, 1, 1, 1)
    for loss, errors in {
        NoiseEstimationLoss: [parts.level_map - level, (parts.rough - y) - (x - y)],
        SupervisedAttentionLoss: [parts.csam_image - x],
        DenoisingLoss: [parts.image - x, parts.csam_image - x],
    }.items():
        expected = sum(error.abs().mean((1, 2, 3)) for error in errors)
        torch.testing.assert_close(loss()(x=x, physics=physics, model=model), expected)
    assert copy.deepcopy(model).passes == []


def test_the_losses_train_a_bare_network_in_deepinvs_own_trainer(tiny):
    trainer = dinv.Trainer(
        tiny,
        dinv.physics.Denoising(),
        torch.optim.Adam(tiny.parameters(), 3e-3),
        DataLoader(dinv.datasets.TensorDataset(x=sample(20)[:, :1], use_dict_output=True)),
        epochs=40,
        losses=[NoiseEstimationLoss(), DenoisingLoss()],
        online_measurements=True,
        physics_generator=dinv.physics.generator.SigmaGenerator(0.1, 0.11),
        save_path=None,
        verbose=False,
        device="cpu",
    )
    trainer.train()
    assert all(history[-1] < 0.9 * history[0] for history in trainer.loss_history.values())


def test_the_papers_schedule():
    recipe = RECIPES["paper"]
    for stage, period, last in zip(recipe.stages, (60_000, 100_000), (1.25e-5, 2.5e-5), strict=True):
        length = round(stage.share * recipe.steps)
        rates = [recipe.lr * stage.rate(step, 0, step / length) for step in (0, period - 1, period, length - 1)]
        assert rates == pytest.approx([2e-4, 2e-4, 1e-4, last])


def test_the_papers_stages_train_one_subnetwork_each(folder, tmp_path):
    torch.manual_seed(0)
    untrained, estimating = CUNet(None, size=TINY), replace(RECIPES["paper"].stages[0], share=1)
    first = train(folder, None, replace(RECIPES["paper"], stages=(estimating,)), steps=3, **SMALL)
    assert same(first.denoiser, untrained.denoiser) and not same(first.estimator, untrained.estimator)
    both = train(folder, None, "paper", steps=7, **SMALL)
    assert same(both.estimator, first.estimator) and not same(both.denoiser, untrained.denoiser)


def test_the_ablation_switches_hide_their_maps():
    x = sample(16)
    levelless, flat = CUNet(None, size=TINY, level_map=False), CUNet(None, size=TINY, curvature_map=False)
    assert levelless(x, 0.1).equal(levelless(x, 0.2)) and not flat(x, 0.1).equal(flat(x, 0.2))
    assert not flat.decompose(x).curvature.any() and levelless.decompose(x).curvature.any()


def test_training_from_scratch_learns(folder, tmp_path):
    trained = train(folder, tmp_path / "run", steps=100, lr=1e-2, **SMALL | {"batch": 4})
    y = noisy(sample(64), 25)
    assert psnr(trained(y), sample(64)) > psnr(y, sample(64)) + 4
    assert same(CUNet(tmp_path / "run" / "weights.safetensors"), trained)
    rows = list(csv.DictReader((tmp_path / "run" / "curves.csv").read_text().splitlines()))
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"]) and (tmp_path / "run" / "curves.png").exists()


def test_the_gains_do_not_change_a_trained_network(gaussian):
    network = CUNet()
    condition(network, fresh=False)
    torch.testing.assert_close(folded_weights(network), gaussian.state_dict())


def test_restoration_weights_carry_their_constants(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("deepinv_curvpnp.models.cunet.read_weights", None)  # a new network needs no shipped one
        trained = train(folder, None, "restoration", size=TINY, steps=2, batch=1)
    assert trained.metadata["hqs"]["lambda"] != pytest.approx(0.3, rel=1e-5)
    assert CurvPnP(trained).solve(sample(16), Blur(shake())).sigma_k.shape[1] <= 6


def test_white_noise_is_never_clipped_and_camera_noise_is():
    x, white, camera = torch.zeros(200, 3, 16, 16), MixedWhiteNoise(), CameraNoise()
    y = white(x)
    assert (y.amin((1, 2, 3)) < 0)[white.sigma.amin((1, 2, 3)) > 1 / 255].all() and y.mean().abs() < 2e-3
    y = camera(x + 0.02)
    assert y.min() == 0 and y[:, 0].equal(y[:, 2])  # grey stays grey


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_killed_run_resumes_to_the_same_weights(folder, tmp_path, monkeypatch, recipe):
    options = SMALL | {"steps": 7} | ({"patch": 48, "batch": 1} if recipe == "restoration" else {})
    unbroken, step = train(folder, None, recipe, **options), RecipeTrainer.step

    def dying(self, *args, **kwargs):
        if self.done == 5:
            raise KeyboardInterrupt
        step(self, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RecipeTrainer, "step", dying)
        train(folder, tmp_path / "run", recipe, **options)
    with pytest.raises(FileExistsError, match="resume"):
        train(folder, tmp_path / "run", recipe, **options)
    with pytest.raises(ValueError, match="seed"):
        train(folder, tmp_path / "run", recipe, resume=True, seed=1, **options)
    assert same(train(folder, tmp_path / "run", recipe, resume=True, **options), unbroken)


def test_two_trainings_cannot_share_a_folder(folder, tmp_path, monkeypatch):
    step, refusals = RecipeTrainer.step, []

    def beside_another(self):
        with pytest.raises(OSError, match="Another run is using") as refusal:
            train(folder, tmp_path / "run", steps=2, resume=self.done > 0, **SMALL)
        refusals.append(refusal)
        step(self)

    monkeypatch.setattr(RecipeTrainer, "step", beside_another)
    trained = train(folder, tmp_path / "run", steps=2, **SMALL)
    assert len(refusals) == 2 and same(train(folder, tmp_path / "run", steps=2, resume=True, **SMALL), trained)


def test_a_rank_that_a_cluster_left_set_is_not_believed(tiny, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "init_process_group", None)
    tiny.save(start := tmp_path / "start.safetensors")
    assert main(["train", str(folder), "--from", str(start), "--steps", "1", "-o", str(tmp_path / "run")]) == 0
    assert (tmp_path / "run" / "weights.safetensors").exists() and "trained for 1 steps" in "".join(capsys.readouterr())


def test_a_non_finite_loss_never_replaces_a_good_checkpoint(folder, tmp_path):
    class GoesBad(dinv.physics.NoiseModel):
        def forward(self, x, **kwargs):
            return x * torch.nan if (tmp_path / "run" / "checkpoint.pt").exists() else x + 0.1 * torch.randn_like(x)

    with pytest.raises(FloatingPointError):
        train(folder, tmp_path / "run", noise=GoesBad(), steps=44, **SMALL)
    checkpoint = torch.load(tmp_path / "run" / "checkpoint.pt", weights_only=True)
    assert checkpoint["done"] == 9 and all(tensor.isfinite().all() for tensor in checkpoint["model"].values())
    assert not (tmp_path / "run" / "weights.safetensors").exists()


def test_mixed_precision_and_a_time_budget(folder):
    trained = train(folder, minutes=0.005, precision=torch.bfloat16, **SMALL)
    assert trained.metadata["training"]["steps"] >= 1 and trained(sample(16)).isfinite().all()


def test_bad_images_are_named_and_skipped(folder):
    write_image(folder / "small.png", torch.zeros(1, 1, 4, 4).byte().numpy())
    (folder / "text.png").write_text("not a picture")
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:2000])
    with pytest.warns(UserWarning) as caught:
        crops = Crops(ImageFiles(folder, least=16, cache=1), 16)
        assert all(crops[index]["x"].shape == (3, 16, 16) for index in range(20))
    assert all(name in "".join(str(w.message) for w in caught) for name in ("small.png", "text.png", "cut.png"))
    assert len(crops.images._cache) == 1


def test_the_command_fine_tunes_to_a_file_that_the_others_load(tiny, folder, tmp_path):
    tiny.save(start := tmp_path / "start.safetensors")
    assert main(["train", str(folder), "--from", str(start), "--steps", "2", "-o", str(tmp_path / "run"), "-q"]) == 0
    weights = tmp_path / "run" / "weights.safetensors"
    assert 40 < psnr(CUNet(weights)(sample(16)), tiny(sample(16))) < 120
    assert main(["denoise", str(folder / "0.png"), "--weights", str(weights), "-o", str(tmp_path / "x.png")]) == 0


TWO_RANKS = """
import os, sys, torch
from deepinv_curvpnp.files import atomic
from deepinv_curvpnp.training import train
if os.environ["RANK"] != "0":
    atomic.uuid = None  # any write by this rank now fails
network = train(sys.argv[1], "run", "paper", size="small", steps=4, patch=16, batch=1)
torch.save(network.state_dict(), os.environ["RANK"] + ".pt")
"""


def test_two_ranks_stay_in_step_and_one_writes(folder, tmp_path):
    (tmp_path / "ranks.py").write_text(TWO_RANKS)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    subprocess.run(
        [*torchrun, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "ranks.py", folder],
        cwd=tmp_path,
        check=True,
    )
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, CUNet(tmp_path / "run" / "weights.safetensors").state_dict(), rtol=0, atol=0)
