import deepinv as dinv
import numpy as np
import pytest
import torch
from PIL import Image

from deepinv_curvpnp.physics import Blur, Downsampling, as_kernel, named_kernel
from deepinv_curvpnp.physics.convolution import Convolution

from .helpers import sample

PADDINGS = ["circular", "valid", "reflect", "replicate", "constant"]


def make(kernel, factor, padding, shape):
    return Blur(kernel, padding) if factor == 1 else Downsampling((1, *shape), kernel, factor, padding=padding)


def random_kernel(*size):
    return as_kernel(torch.rand(size))


def dense_solution(kernel, factor, padding, z, y, alpha):
    count, shape = z.numel(), z.shape[-2:]
    matrix = make(kernel.double(), factor, padding, shape).A(torch.eye(count).double().view(-1, 1, *shape)).flatten(1).T
    normal = matrix.T @ matrix + alpha * torch.eye(count).double()
    return torch.linalg.solve(normal, matrix.T @ y.double().flatten() + alpha * z.double().flatten()).view_as(z)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("factor", [1, 2, 3])
@pytest.mark.parametrize("size", [(5, 3), (4, 6), "smooth"])
def test_prox_equals_a_dense_solve(padding, factor, size):
    kernel = as_kernel(named_kernel("gaussian:1.6")[..., 2:-3, 1:-2]) if size == "smooth" else random_kernel(*size)
    x, z = torch.rand(2, 1, 1, 24, 18)
    physics = make(kernel, factor, padding, x.shape[-2:])
    y = physics.A(x) + 0.01 * torch.randn_like(physics.A(x))
    alphas, limit = ((1e-6, 1e-4, 1e-2, 1), 2e-4) if padding == "circular" else ((1e-3, 1e-2, 1), 1e-3)
    for alpha in alphas:
        assert (
            physics.prox_l2(z, y, 1 / alpha) - dense_solution(kernel, factor, padding, z, y, alpha)
        ).abs().max() < limit


def test_a_size_that_the_factor_does_not_divide():
    kernel, (x, z) = random_kernel(3, 4), torch.rand(2, 1, 1, 13, 11)
    physics = Downsampling((1, 13, 11), kernel, 2)
    y = physics.A(x)
    assert (physics.prox_l2(z, y, 1e3) - dense_solution(kernel, 2, "circular", z, y, 1e-3)).abs().max() < 1e-3


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("factor", [1, 3])
@pytest.mark.parametrize("size", [(5, 3), (4, 6)])
def test_operators_are_deepinvs_and_pass_the_adjoint_test(padding, factor, size):
    kernel, x = random_kernel(2, 1, *size).double(), torch.rand(2, 1, 18, 21).double()
    physics, operator = make(kernel, factor, padding, (18, 21)), Convolution(kernel, (18, 21), factor, padding)
    y = torch.rand_like(physics.A(x))
    torch.testing.assert_close(operator.forward(x), physics.A(x))
    torch.testing.assert_close(operator.adjoint(y), physics.A_adjoint(y))
    torch.testing.assert_close((physics.A(x) * y).sum(), (x * physics.A_adjoint(y)).sum())


@pytest.mark.parametrize("padding", ["circular", "valid"])
def test_a_gamma_and_a_kernel_for_each_image(padding):
    kernel, x, gamma = random_kernel(4, 3, 3, 3), torch.rand(4, 3, 6, 4), torch.tensor([1.0, 10, 100, 1000])
    y = Blur(kernel, padding).A(x.flip(0))
    together = Blur(kernel, padding).prox_l2(x, y, gamma)
    torch.testing.assert_close(together[2:3], Blur(kernel[2:3], padding).prox_l2(x[2:3], y[2:3], 100.0))


@pytest.mark.parametrize("padding", ["circular", "valid", "reflect"])
def test_prox_has_true_gradients(padding):
    z = torch.rand(1, 1, 5, 6).double()
    inputs = (
        z,
        Blur(random_kernel(3, 2).double(), padding).A(z.flip(-1)),
        torch.tensor(5.0).double(),
        random_kernel(3, 2).double(),
    )
    assert torch.autograd.gradcheck(
        lambda z, y, gamma, kernel: Blur(kernel, padding).prox_l2(z, y, gamma, tol=1e-12),
        [tensor.requires_grad_() for tensor in inputs],
        fast_mode=True,
    )


def test_prox_ignores_autocast_and_survives_extreme_gamma():
    physics, z = Downsampling(filter="pillow", factor=2), torch.rand(1, 1, 16, 16)
    y = physics.A(z.flip(-1))
    with torch.autocast("cpu", torch.bfloat16):
        reduced = physics.prox_l2(z, y, 1e3)
    assert reduced.equal(physics.prox_l2(z, y, 1e3))
    torch.testing.assert_close(physics.prox_l2(z, y, 0.0), z)
    torch.testing.assert_close(physics.A(physics.prox_l2(z, y, float("inf"))), y)


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_bicubic_matches_pillow_and_matlab(factor):
    x = sample(48)[:, :1]
    ours = Downsampling(filter="pillow", factor=factor).A(x)[0, 0, 2:-2, 2:-2]
    pillow = np.array(Image.fromarray(x[0, 0].numpy()).resize((48 // factor,) * 2, Image.BICUBIC))
    torch.testing.assert_close(ours, torch.from_numpy(pillow)[2:-2, 2:-2])
    torch.testing.assert_close(ours, dinv.physics.DownsamplingMatlab(factor).A(x)[0, 0, 2:-2, 2:-2])


def test_named_kernels_have_their_stated_shape():
    def moments(name):
        kernel = named_kernel(name)[0, 0]
        rows, columns = (torch.arange(n) - n // 2 for n in kernel.shape)
        return [float((kernel * t).sum()) for t in (1, rows[:, None], columns, columns**2, rows[:, None] * columns)]

    assert moments("gaussian:1.5") == pytest.approx([1, 0, 0, 1.5**2, 0], abs=0.01)
    assert moments("disk:4") == pytest.approx([1, 0, 0, 4**2 / 4, 0], abs=0.15)
    assert moments("motion:12") == pytest.approx([1, 0, 0, 12**2 / 12, 0], abs=0.2)
    assert moments("motion:12,45")[-1] == pytest.approx(-6, abs=0.1)  # up and to the right


@pytest.mark.parametrize(
    "kernel", ["box:3", "gaussian", "disk:-1", "gaussian:1,5", "disk:1e9", [[1.0, -1.0]], [[float("nan")]], [1.0]]
)
def test_bad_kernels_are_refused(kernel):
    with pytest.raises(ValueError, match="kernel"):
        as_kernel(kernel)


def test_a_kernel_centred_on_the_corner_gets_a_warning():
    with pytest.warns(UserWarning, match="fftshift"):
        as_kernel(torch.fft.ifftshift(named_kernel("gaussian:1.5")))
