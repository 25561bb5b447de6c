"""Preconditioned conjugate gradients on a batch of images."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Operator = Callable[[Tensor], Tensor]


def conjugate_gradient(
    operator: Operator, preconditioner: Operator | None, b: Tensor, steps: int, tol: float, axes: int = 2
) -> Tensor:
    """Solve ``operator(x) = b``, separately for each index before the last ``axes``.

    Gradients come from a second solve, not from the steps, so memory does not grow with ``steps``.

    :param steps: the most steps to take.
    :param tol: the relative residual at which to stop. With 0 every step is taken, and a GPU never waits for the host.
    """

    def solve(rhs: Tensor) -> Tensor:
        return _iterate(operator, preconditioner or (lambda d: d), rhs, steps, tol, axes)

    with torch.no_grad():
        x = solve(b)
    if not torch.is_grad_enabled():
        return x
    return x + _SolveBackward.apply(b - operator(x), solve)


def _iterate(operator: Operator, preconditioner: Operator, b: Tensor, steps: int, tol: float, axes: int) -> Tensor:
    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(tuple(range(-axes, 0)), keepdim=True)

    x, residual, direction = torch.zeros_like(b), b, preconditioner(b)
    energy = dot(residual, direction)
    enough = (max(tol, torch.finfo(b.dtype).eps) ** 2 * energy).clamp_min(torch.finfo(b.dtype).tiny)
    for left in reversed(range(steps)):
        active = energy > enough
        if tol and not active.any():
            break
        image = operator(direction)
        length = torch.where(active, energy / dot(direction, image), 0)
        x.addcmul_(length, direction)
        if not left:
            break
        residual = torch.addcmul(residual, length, image, value=-1)
        preconditioned = preconditioner(residual)
        energy, previous = dot(residual, preconditioned), energy
        direction = torch.addcmul(preconditioned, torch.where(active, energy / previous, 0), direction)
    return x


class _SolveBackward(torch.autograd.Function):
    """Zero, with the derivative of a symmetric solve."""

    @staticmethod
    def forward(ctx: Any, residual: Tensor, solve: Operator) -> Tensor:
        ctx.solve = solve
        return torch.zeros_like(residual)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.solve(gradients[0]), None
