import os
import re

import pytest
import torch
from safetensors.torch import save_file

from deepinv_curvpnp import CUNet
from deepinv_curvpnp.models.weights import write_weights

from .helpers import TINY


def test_shipped_weights_round_trip_at_their_own_size(restoration, tmp_path):
    restoration.save(tmp_path / "copy.safetensors")
    loaded = CUNet(tmp_path / "copy.safetensors")
    torch.testing.assert_close(loaded.state_dict(), restoration.state_dict(), rtol=0, atol=0)
    assert loaded.metadata["hqs"] == restoration.metadata["hqs"]
    assert (tmp_path / "copy.safetensors").stat().st_size < 13e6


def test_any_architecture_round_trips_exactly(tmp_path):
    network, x = CUNet(None, size=TINY, in_channels=2, curvature_map=False).eval(), torch.rand(1, 2, 9, 9)
    network.save(tmp_path / "own.safetensors")
    assert CUNet(tmp_path / "own.safetensors")(x).equal(network(x))


def authors_name(name):
    for new, old in (("encoders", "en_level"), ("decoders", "de_level"), ("downs", "m_down"), ("ups", "m_up")):
        name = re.sub(rf"{new}\.(\d)", lambda match, old=old: f"{old}{int(match[1]) + 1}", name)
    for number, new in enumerate(("features", "image", "image_gate", "curvature_gate", "mix"), 1):
        name = name.replace(f"attention.{new}.", f"csam.conv{number}.")
    name = name.replace("depthwise", "dwconv").replace("expand", "pwconv1").replace("project", "pwconv2")
    return re.sub("^(head|tail|body)", r"m_\1", name)


def test_the_authors_files_load_at_the_papers_size(tmp_path):
    network, paths = CUNet(None, size="paper").eval(), (tmp_path / "estnoise.pth", tmp_path / "denoise.pth")
    for part, path in zip((network.estimator, network.denoiser), paths, strict=True):
        state = {authors_name(name): tensor for name, tensor in part.state_dict().items()}
        torch.save({name: tensor.flatten(1) if "pwconv" in name else tensor for name, tensor in state.items()}, path)
    loaded, x = CUNet(paths), torch.rand(1, 3, 16, 16)
    assert sum(parameter.numel() for parameter in loaded.parameters()) == pytest.approx(54e6, rel=0.03)
    torch.testing.assert_close(loaded(x), network(x))


def test_a_pickle_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": MakesAFolder()}, tmp_path / "bad.pth")
    with pytest.raises(ValueError, match=r"bad\.pth"):
        CUNet((tmp_path / "bad.pth", tmp_path / "bad.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("damage", ["truncated", "foreign", "nan", "incomplete"])
def test_a_damaged_file_is_named(tiny, tmp_path, damage):
    path = tmp_path / "broken.safetensors"
    if damage == "nan":
        tiny.denoiser.tail.weight.data[0] = torch.nan
    if damage == "incomplete":
        del tiny.denoiser.tail
    tiny.save(path)
    if damage == "truncated":
        path.write_bytes(path.read_bytes()[:-100])
    if damage == "foreign":
        save_file({"weight": torch.ones(3)}, path)
    with pytest.raises(ValueError, match=r"broken\.safetensors is damaged"):
        CUNet(path)


@pytest.mark.parametrize(
    "absurd", [{"denoiser": {"widths": [8] * 4, "depths": [10**9] * 4}}, {"channels": 10**9}, {"estimator": None}]
)
def test_a_network_that_the_file_does_not_hold_is_never_built(tiny, tmp_path, monkeypatch, absurd):
    write_weights(tmp_path / "absurd.safetensors", tiny.state_dict(), tiny.architecture | absurd)
    monkeypatch.delattr(CUNet, "_build")
    with pytest.raises(ValueError, match="declares"):
        CUNet(tmp_path / "absurd.safetensors")


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(FileNotFoundError, match="gaussian, photo, restoration"):
        CUNet("gausian")
