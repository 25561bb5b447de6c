r"""The noise level of any linear measurement, from the operator and its adjoint alone.

A scene has little power along the last eigenvectors of :math:`K = A C A^T`, and white noise has the same along all.
Lanczos' method sorts the energy of ``y``, and of a draw of unit noise, into bands of eigenvalues. Their ratio is
:math:`\sigma^2 + s \lambda`, which is fitted by maximum likelihood.
"""

from collections.abc import Callable
from typing import NamedTuple

import deepinv as dinv
import numpy as np
import torch
from scipy.linalg import eigh_tridiagonal
from torch import Tensor

from ..physics.linear import LinearOperator
from .scene import SceneModel

_STEPS = 32  # of Lanczos' method, and so the number of bands
_PROBE_WEIGHT = 0.01  # bands are chosen mainly to keep the scene's strong components out of the quiet ones
_QUIET = 0.6  # the share of the dimensions that is fitted; in the rest, scenes differ too much from the model
_LIKELY = 2.0  # the largest level within this of the best log-likelihood (doubled) is taken
_CHANCE = 3.0  # standard errors that are added to a bound
# Where no band is free of the scene, as under a mask, the fit may find no noise at all. It is held above this share
# of the bound: the loop loses little to a level that is three times too low, since it reads each iterate too.
_LEAST_SHARE = 1 / 3
_CLEAR = 0.8  # a part of a stack whose fit is this near its bound shows the noise by itself, and saves a joint fit
_RIDGES = np.logspace(-8, 2, 251)[:, None]  # the ratios of noise to scene that are tried


class _Spectrum(NamedTuple):
    """A Gauss quadrature: the energy of one vector at each eigenvalue."""

    eigenvalues: np.ndarray
    energies: np.ndarray


@torch.no_grad()
def estimate_levels(operator: LinearOperator) -> Tensor:
    """The level in each part of each measurement, of shape (B, parts), in the measurement's units.

    The parts of a stack share one level, unless a part's own samples rule that out.
    """
    if not isinstance(operator.physics, dinv.physics.StackedLinearPhysics):
        return _level_and_bound(operator)[0][:, None].expand(-1, len(operator.sizes))
    parts = [LinearOperator(*pair) for pair in zip(operator.physics.physics_list, operator.measurement, strict=True)]
    least, most = torch.stack([_level_and_bound(part) for part in parts for _ in part.sizes], 2)
    clearness, clearest = (least / most).nan_to_num().max(1, keepdim=True)
    shared = least.gather(1, clearest)
    if (clearness < _CLEAR).any():
        shared = torch.where(clearness < _CLEAR, _level_and_bound(operator)[0][:, None], shared)
    return shared.clamp(least, most)


def _level_and_bound(operator: LinearOperator) -> Tensor:
    """Each image's fitted level, and the level if its quietest bands held no scene, as (2, B)."""
    model = SceneModel(operator)
    spectra = (_lanczos(model.covariance, start) for start in (model.residual, operator.probe))
    return operator.y.new_tensor([_fit(*pair) for pair in zip(*spectra, strict=True)]).T


def _lanczos(matrix: Callable[[Tensor], Tensor], start: Tensor) -> list[_Spectrum]:
    tiny, size = torch.finfo(start.dtype).tiny, start.norm(dim=1, keepdim=True)
    last, vector, beta, rows = torch.zeros_like(start), start / size.clamp_min(tiny), torch.zeros_like(size), []
    for _ in range(_STEPS):
        product = matrix(vector) - beta * last
        alpha = (product * vector).sum(1, keepdim=True)
        product = product - alpha * vector
        beta = product.norm(dim=1, keepdim=True)
        last, vector = vector, product / beta.clamp_min(tiny)
        rows.append(torch.cat([alpha, beta], 1))
    found = []
    for (diagonal, beside), norm in zip(torch.stack(rows, 2).cpu().double().numpy(), size[:, 0].tolist(), strict=True):
        eigenvalues, vectors = eigh_tridiagonal(diagonal, beside[:-1])
        found.append(_Spectrum(eigenvalues.clip(0), (norm * vectors[0]) ** 2))
    return found


def _fit(data: _Spectrum, probe: _Spectrum) -> tuple[float, float]:
    if not data.energies.any():
        return 0.0, 0.0
    of_data, of_probe = np.split(_bands(data, probe), 2, 1)
    energy, count = of_data @ data.energies, (of_probe @ probe.energies).clip(1e-12)
    eigenvalue, below = of_probe @ (probe.energies * probe.eigenvalues) / count, count.cumsum()
    bound = (energy.cumsum() / below * (1 + _CHANCE * np.sqrt(2 / below))).min()

    quiet = below - count < _QUIET * below[-1]
    ridge, total = _RIDGES * probe.eigenvalues.max(), count[quiet].sum()
    scene = (energy[quiet] / (eigenvalue[quiet] + ridge)).sum(1).clip(1e-300) / total
    cost = total * np.log(scene) + np.log(eigenvalue[quiet] + ridge) @ count[quiet]
    fitted = (ridge[:, 0] * scene)[cost < cost.min() + _LIKELY].max()
    return np.clip(fitted, _LEAST_SHARE**2 * bound, bound) ** 0.5, bound**0.5


def _bands(data: _Spectrum, probe: _Spectrum) -> np.ndarray:
    """The power response of each band, quietest first, at the eigenvalues of ``data`` and then of ``probe``.

    They are Lagrange's polynomials on the nodes of both spectra together, which both quadratures integrate exactly.
    """
    nodes = np.concatenate([data.eigenvalues, probe.eigenvalues])
    weights = np.concatenate(
        [data.energies / data.energies.sum(), _PROBE_WEIGHT * probe.energies / probe.energies.sum()]
    )
    root = np.sqrt(weights.clip(1e-30) / weights.sum())
    basis = root[None]
    while len(basis) < _STEPS:
        vector = nodes * basis[-1]
        for _ in range(2):
            vector = vector - basis.T @ (basis @ vector)
        if np.linalg.norm(vector) < 1e-5 * nodes.max():  # there are no more distinct eigenvalues
            break
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
    vectors = np.linalg.eigh(basis * nodes @ basis.T)[1]
    return (vectors.T @ basis / root * vectors[:1].T) ** 2
