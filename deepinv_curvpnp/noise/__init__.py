"""What a measurement's noise is: its level, its curve against brightness, and its correlation."""

from .model import PhotonNoise

__all__ = ["PhotonNoise"]
