"""The blind denoiser as one graph, for any height and width."""

import pytest
import torch

from deepinv_curvpnp import CUNet

from .helpers import TINY, noisy, sample

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return CUNet(None, size=TINY).eval().requires_grad_(False)


@pytest.fixture(scope="module")
def program(network):
    sides = {2: torch.export.Dim("height", min=16), 3: torch.export.Dim("width", min=16)}
    return torch.export.export(network, (sample(37, 50),), dynamic_shapes={"x": sides})


def assert_same(function, network, count=3):
    signed = 2 * noisy(sample(64, 24), 10) - 1
    signed[..., :16, :] = 0  # a bar, which the level leaves out
    for x in (signed, noisy(sample(37, 50), 10), noisy(sample(16, 17), 30))[:count]:
        torch.testing.assert_close(function(x), network(x), atol=1e-4, rtol=0)


def test_compile_needs_no_graph_break(network):
    assert_same(torch.compile(network, fullgraph=True, backend="eager"), network, count=1)


def test_export_leaves_the_size_free(network, program):
    assert_same(program.module(), network)


def test_onnx(network, program):
    exported = torch.onnx.export(program, verbose=False, optimize=False)
    assert_same(lambda x: exported(x)[0], network)
