"""Triton chooses between its interpreter and its compiler on import, so tests without a GPU start a process."""

import os
import subprocess
import sys

import pytest
import torch

from deepinv_curvpnp import CUNet
from deepinv_curvpnp.models import Layout
from deepinv_curvpnp.models.engines import Engine
from deepinv_curvpnp.models.engines.gpu import graphs
from deepinv_curvpnp.models.layers import Block
from deepinv_curvpnp.models.unet import UNet

from .test_gpu_host import convolving_in

pytest.importorskip("triton")
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def error(found, expected):
    return ((found.float() - expected).norm() / expected.norm()).item()


class OneBlock(Block):
    def forward(self, engine, x):
        return (engine.block(self, x) if type(engine) is not Engine else super().forward(x),)


def compare_blocks(device, dtype, shapes):
    """The output, and the gradients of the input and of each weight."""
    from deepinv_curvpnp.models.engines.gpu.training import TrainingEngine

    for shape in shapes:
        block = OneBlock(shape[1]).to(device, memory_format=torch.channels_last)
        x, gradient = torch.randn(2, *shape, device=device).to(dtype).float()
        tensors, results = [x.requires_grad_(), *block.parameters()], []
        for engine, kind in ((TrainingEngine(), dtype), (Engine(), torch.float32)):
            with torch.autocast(device, dtype, enabled=kind == dtype):
                (out,) = engine.run(block, x.to(kind))
            results.append([out - x, *torch.autograd.grad(out, tensors, gradient.to(kind))])
        errors = [error(*pair) for pair in zip(*results, strict=True)]
        assert max(errors) < (0.05 if dtype == torch.float16 else 0.1), (shape, errors)


@torch.no_grad()
@convolving_in("ieee")
def compare_networks(device, layout, shape):
    from deepinv_curvpnp.models.engines.gpu.fused import FusedEngine

    network = UNet(7, 3, layout, attention=True).to(device, memory_format=torch.channels_last)
    inputs = [torch.randn(shape[0], channels, *shape[1:], device=device) for channels in (7, 3, 3)]
    torch.testing.assert_close(FusedEngine().run(network, *inputs), network(Engine(), *inputs), atol=1e-5, rtol=1e-4)
    u = inputs[1][..., 1:, 3:]
    assert (FusedEngine().curvature(u) - Engine().curvature(u)).abs().quantile(0.99) < 1e-5  # it jumps at ties
    levels = torch.tensor([0.5, -0.04, 0.9, 3], device=device).view(4, 1, 1, 1)
    x = levels + (0.02 + levels.square() / 10) * torch.randn(4, 1, 24, 40, device=device)
    for image in (x.expand(-1, 3, -1, -1), x.mT):
        torch.testing.assert_close(FusedEngine().find_range(image), Engine().find_range(image))


def interpret():
    torch.manual_seed(0)
    compare_networks("cpu", Layout((6, 8, 16, 24), (1, 1, 1, 1)), (1, 8, 16))
    compare_blocks("cpu", torch.float16, [(2, 12, 9, 11), (1, 136, 2, 3)])


def compile_for_the_least_shared_memory():
    """Build what the launchers ask for, for sm_86, whose programs get the least of any supported GPU."""
    import triton
    from triton.backends.compiler import GPUTarget

    from deepinv_curvpnp.models.engines.gpu.kernels import attention, convolutions, depthwise, mlp

    class Driver:
        def get_current_target(self):
            return GPUTarget("cuda", 86, 32)

        def get_current_device(self):
            return 0

        def get_current_stream(self, device):
            return 0

    built, launch = [], triton.JITFunction.run
    triton.runtime.driver.set_active(Driver())
    triton.JITFunction.run = lambda *args, **kwargs: built.append(launch(*args, **kwargs | {"warmup": True}))

    def features(channels, dtype=torch.float32, side=16):
        return torch.empty(1, channels, side, side, dtype=dtype)

    for dtype in (torch.float32, torch.float16):
        mlp.mlp(*[features(mlp.widest(dtype), dtype)] * 4)
    mlp.mixed_gradient(*[features(mlp.WIDEST_BACKWARD, torch.bfloat16)] * 4)
    mlp.weights_gradient(*[features(mlp.WIDEST_BACKWARD, torch.bfloat16)] * 4)
    convolutions.convolve_3x3(features(7), torch.empty(64, 7, 3, 3), torch.float32)
    convolutions.merge(features(128), features(128), features(64))
    attention.attend(features(attention.WIDEST), *[features(3)] * 7)
    assert len(built) == 7 and all(kernel.metadata.shared <= 99 * 1024 for kernel in built)
    for side in (16, 1, 37):
        depthwise.depthwise(features(64, torch.float16, side), torch.empty(49, 64, dtype=torch.float16))
    assert built[-1] is built[-2] is built[-3] and "f16x2" in built[-1].asm["ptx"]


@pytest.mark.parametrize("call", ["interpret", "compile_for_the_least_shared_memory"])
def test_kernels_without_a_gpu(call, pytestconfig):
    done = subprocess.run(
        [sys.executable, "-c", f"from tests.test_triton import *; {call}()"],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"TRITON_INTERPRET": str(int(call == "interpret"))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@needs_a_gpu
def test_a_network_on_a_gpu():
    compare_networks("cuda", Layout((24, 50, 128, 272), (1, 1, 1, 1)), (3, 72, 104))


@needs_a_gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_blocks_on_a_gpu(dtype):
    compare_blocks("cuda", dtype, [(3, 64, 301, 203), (2, 24, 5, 3), (2, 192, 37, 45)])


@needs_a_gpu
def test_a_second_derivative_on_a_gpu():
    found, x = [], torch.rand(2, 3, 24, 24, device="cuda", requires_grad=True)
    for engine in ("triton", "plain"):
        network = CUNet(engine=engine, precision=torch.bfloat16, device="cuda").train()
        (slope,) = torch.autograd.grad(
            network.decompose(x, 0.2, detach=True).image.square().sum(), x, create_graph=True
        )
        found += torch.autograd.grad(slope.square().sum(), network.denoiser.encoders[0][0].expand.weight)
    assert error(*found) < 0.5


@needs_a_gpu
@pytest.mark.parametrize("gradients", [False, True])
def test_graphs_on_a_gpu_follow_the_input_and_the_weights(gradients):
    fused, plain = (CUNet(engine=name, precision=torch.float16, device="cuda") for name in ("triton", "plain"))
    results = []
    for x in torch.rand(4, 1, 3, 40, 56, device="cuda"):
        with torch.set_grad_enabled(gradients):
            results.append((fused(x), plain(x)))
        for network in (fused, plain):
            network.denoiser.tail.weight.data.mul_(0.8)
    assert any(graphs._graphs[fused.denoiser if gradients else fused].values())
    assert all(error(*pair) < 5e-3 for pair in results)


def test_a_call_is_captured_when_it_recurs_and_old_graphs_go(monkeypatch):
    captured, network = [], torch.nn.Sequential(torch.nn.Conv2d(1, 1, 1))
    monkeypatch.setattr(graphs, "_context", lambda device: "any")
    monkeypatch.setattr(graphs, "_LARGEST", 10)
    monkeypatch.setattr(graphs, "_KEPT", 4)
    monkeypatch.setattr(graphs, "_capture", lambda function, inputs: captured.append(inputs[0].numel()) or function)

    def call(*widths):
        for width in widths:
            x = torch.rand(1, 1, 1, width)
            assert graphs.replayed(network, None, network, [x]).equal(network(x))
        return captured

    assert call(1, 2, 11, 11) == []
    assert call(1, 1, 1) == [1]
    assert call(3, 4, 5, 6, 1) == [1] and call(1) == [1, 1]
    weight = network[0].weight
    before, weight.data = weight.data, weight.data.clone()
    assert before.data_ptr() != weight.data_ptr() and call(1, 1) == [1, 1, 1]
