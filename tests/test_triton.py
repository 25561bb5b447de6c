"""Triton chooses between its interpreter and its compiler on import, so each test runs in its own process."""

import os
import subprocess
import sys

import pytest
import torch

from deepinv_curvpnp import CUNet
from deepinv_curvpnp.models import Layout
from deepinv_curvpnp.models.engines.gpu import graphs

pytest.importorskip("triton")


def compare_with_the_plain_engine(device):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    size = (Layout((4, 4, 4, 4), (1, 1, 1, 1)), Layout((16, 24, 64, 136), (1, 1, 1, 1)))
    network, found = CUNet(None, size=size, device=device).eval(), []
    x = torch.rand(2, 3, 7, 13, device=device)
    for network.engine in ("triton", "plain"):
        network.zero_grad()
        network.precision = None
        network(x[:1, :, :, :5]).square().sum().backward()
        with torch.no_grad():
            parts = network.decompose(x)
            network.precision = torch.float16
            found.append((parts, network.denoiser.head.weight.grad, network(x[:1, :, :, :5])))
    torch.testing.assert_close(found[0][:2], found[1][:2], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(found[0][2], found[1][2], atol=2e-3, rtol=0)


def compile_for_sm_90():
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from deepinv_curvpnp.models.engines.gpu import fused, kernels

    def build(kernel, pointers, **constants):
        signature = {name: "constexpr" if name in constants else pointers.get(name, "i32") for name in kernel.arg_names}
        options = {"num_warps": fused.warps(constants.get("GROUP", 0))}
        compiled = triton.compile(ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32), options)
        assert compiled.asm["cubin"] and compiled.metadata.shared <= 227 * 1024
        return compiled.asm["ptx"]

    build(kernels.curvature, {"u": "*fp32", "out": "*fp32"}, VALUES=512)
    for kind, channels in (("*fp16", 128), ("*bf16", 16), ("*fp32", 64)):
        pointers = dict.fromkeys(("x", "expand", "project", "out"), kind) | {"taps": "*fp32"}
        assert "mma" in build(kernels.block, pointers, CHANNELS=channels, GROUP=channels, UNITS=32, PRECISION="tf32")
    build(kernels.depthwise, {"x": "*fp16", "out": "*fp16", "taps": "*fp32"}, CHANNELS=192, GROUP=64)


@pytest.mark.parametrize(
    ("call", "interpret"), [("compare_with_the_plain_engine('cpu')", "1"), ("compile_for_sm_90()", "0")]
)
def test_kernels_without_a_gpu(call, interpret, pytestconfig):
    command = [sys.executable, "-c", f"from tests.test_triton import *; {call}"]
    done = subprocess.run(
        command,
        cwd=pytestconfig.rootpath,
        env=os.environ | {"TRITON_INTERPRET": interpret},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_kernels_on_a_gpu():
    compare_with_the_plain_engine("cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@torch.no_grad()
def test_graphs_on_a_gpu_follow_the_input_and_the_weights():
    fused, plain = (CUNet(engine=name, precision=torch.float16, device="cuda") for name in ("triton", "plain"))
    results = []
    for x in torch.rand(4, 1, 3, 40, 56, device="cuda"):
        results.append((fused(x, 0.2), plain(x, 0.2)))
        for network in (fused, plain):
            network.denoiser.tail.weight.mul_(0.8)
    assert any(graphs._graphs[fused.denoiser].values())
    torch.testing.assert_close(*zip(*results, strict=True), atol=5e-3, rtol=0)


def test_a_call_is_captured_when_it_recurs_and_old_graphs_go(monkeypatch):
    captured, network = [], torch.nn.Conv2d(1, 1, 1)
    monkeypatch.setattr(graphs, "_context", lambda device: "any")
    monkeypatch.setattr(graphs, "_LARGEST", 10)
    monkeypatch.setattr(graphs, "_capture", lambda function, inputs: captured.append(inputs[0].numel()) or function)

    def call(*widths):
        for width in widths:
            x = torch.rand(1, 1, 1, width)
            assert graphs.replayed(network, network, [x]).equal(network(x))
        return captured

    assert call(1, 2, 11, 11) == []
    assert call(1, 1, 1) == [1]
    assert call(3, 4, 5, 6, 1) == [1] and call(1) == [1, 1]
    before, network.weight.data = network.weight.data, network.weight.data.clone()
    assert before.data_ptr() != network.weight.data_ptr() and call(1, 1) == [1, 1, 1]
