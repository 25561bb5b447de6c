"""Training and fine-tuning C-UNet on deepinv's Trainer."""

from .data import Crops
from .finder.fit import train_finder
from .folder import ImageFiles
from .losses import DenoisingLoss, LogErrorLoss, NoiseEstimationLoss, SupervisedAttentionLoss
from .noise import CameraNoise, MixedWhiteNoise, UniformWhiteNoise
from .recipes import RECIPES, Recipe, Stage
from .run import train
from .trainer import RecipeTrainer
from .wrappers import BlindDenoising

__all__ = [
    "RECIPES",
    "BlindDenoising",
    "CameraNoise",
    "Crops",
    "DenoisingLoss",
    "ImageFiles",
    "LogErrorLoss",
    "MixedWhiteNoise",
    "NoiseEstimationLoss",
    "Recipe",
    "RecipeTrainer",
    "Stage",
    "SupervisedAttentionLoss",
    "UniformWhiteNoise",
    "train",
    "train_finder",
]
