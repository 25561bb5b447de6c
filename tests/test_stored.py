"""What users stored with commit 6b81060, which wrote the files in ``stored/``. Never write them again."""

import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

from deepinv_curvpnp import CUNet
from deepinv_curvpnp.files.images import write_image
from deepinv_curvpnp.training import ImageFiles, RecipeTrainer, train

from .helpers import TINY, psnr, sample

STORED = Path(__file__).with_name("stored")


def test_a_released_weights_file_opens_whole():
    network = CUNet(STORED / "weights.safetensors")
    assert network.metadata["training"]["steps"] == 8 and network.loop_constants["lambda"] == pytest.approx(
        0.3, rel=0.01
    )
    assert psnr(network(sample(16)), sample(16)) == pytest.approx(55.511, abs=0.01)


@pytest.mark.parametrize(("recipe", "patch", "batch"), [("gaussian", 16, 2), ("restoration", 48, 1)])
def test_a_released_checkpoint_resumes(tmp_path, monkeypatch, recwarn, recipe, patch, batch):
    stored, step, states = torch.load(STORED / f"{recipe}-checkpoint.pt"), RecipeTrainer.step, []

    def watched(self, *args, **kwargs):
        states.append({name: tensor.clone() for name, tensor in self.core.state_dict().items()})
        step(self, *args, **kwargs)

    monkeypatch.setattr(RecipeTrainer, "step", watched)
    shutil.copy(STORED / f"{recipe}-checkpoint.pt", tmp_path / "checkpoint.pt")
    images = [half[0] for half in sample(120).split(60, -1)]
    train(images, tmp_path, recipe, size=TINY, steps=8, patch=patch, batch=batch, resume=True, device="cpu")
    assert len(states) == 2
    assert sum("recipe has changed" in str(warning.message) for warning in recwarn) == (recipe == "restoration")
    torch.testing.assert_close(states[0], stored["model"], rtol=0, atol=0)
    finished = torch.load(tmp_path / "checkpoint.pt")
    assert finished["history"][: len(stored["history"])] == stored["history"]
    assert finished["optimizer"]["parts"][1]["state"][0]["step"] == 8


def test_a_released_checkpoint_resumes_though_more_of_its_folder_can_now_be_read(tmp_path):
    for number, half in enumerate((255 * sample(120)).byte().split(60, -1)):
        write_image(tmp_path / "images" / f"{number}.png", half.numpy())
    Image.new("RGB", (32, 32)).save(tmp_path / "images" / "black.bmp")
    assert len(ImageFiles(tmp_path / "images")) == 3
    shutil.copy(STORED / "gaussian-checkpoint.pt", tmp_path / "checkpoint.pt")
    for _ in range(2):  # the second time from the checkpoint that the first wrote
        train(tmp_path / "images", tmp_path, size=TINY, steps=8, patch=16, batch=2, resume=True, device="cpu")
        finished = torch.load(tmp_path / "checkpoint.pt")
        assert finished["done"] == 8 and finished["settings"]["images"] == 2
