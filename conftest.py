import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    """Seed every test and docstring example."""
    torch.manual_seed(0)
