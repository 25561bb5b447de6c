"""Deconvolution with an untrained dropout network (Chen, Quan, Pang and Ji, IJCV 2022)."""

from .deconvolution import DropoutDeconvolution, Posterior
from .recipes import DropoutRecipe

__all__ = ["DropoutDeconvolution", "DropoutRecipe", "Posterior"]
