import os

import pytest
from hypothesis import settings

from deepinv_curvpnp import CUNet

from .helpers import TINY, sample

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def gaussian():
    return CUNet().requires_grad_(False)


@pytest.fixture(scope="session")
def restoration():
    return CUNet("restoration").requires_grad_(False)


@pytest.fixture
def tiny():
    return CUNet(None, size=TINY).eval()


@pytest.fixture
def photo():
    return sample(64)


@pytest.fixture
def path(tmp_path):
    """Where a test writes its TIFF."""
    return tmp_path / "a.tif"
