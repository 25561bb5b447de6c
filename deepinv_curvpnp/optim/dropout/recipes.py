"""The settings of the dropout method."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DropoutRecipe:
    """The default values are those of the ``"default"`` preset."""

    #: The paper's skips, dropout on the image, sigmoid output and constant-rate Adam. Otherwise the network keeps its
    #: features across skips, and Muon fits it with a rate that falls to zero.
    published: bool = False
    levels: int = 3  #: Of the U-Net.
    widths: tuple[int, int, int, int] = (16, 16, 16, 16)  #: Of the encoder, the decoder and its last two blocks.
    dropout: float = 0.03  #: At level ``s``, from 0, the probability is ``(s + 1)`` times this.
    hidden: float = 0.3  #: The share of pixels hidden at each step.
    hidden_in_draws: float = 0.1  #: The share hidden in each draw of the final mean.
    #: The input is one Tikhonov inverse of the filled image for each of these weights, in units of the noise
    #: variance. With none it is the filled image itself, extended and tapered.
    inverses: tuple[float, ...] = (11.0, 44.0, 220.0)
    half_turns: bool = True  #: Show the network half of its inputs upside down, which keeps it from learning the noise.
    rehearsal: float = 0.1  #: The weight of restoring a shrunk, turned and blurred copy of the current estimate.
    lr: float = 3e-3
    steps: int = 1200  #: The most steps for a full crop. The default preset takes fewer on a smaller image.
    smoothing: float = 0.98  #: Of the loss that the stopping rule reads.
    draws: int = 48  #: In the final mean.
    crop: int = 256  #: A larger image is fitted on random crops of this side, and predicted in tiles.


PRESETS = {
    "default": DropoutRecipe(),
    "paper": DropoutRecipe(
        published=True,
        levels=6,
        widths=(48, 96, 64, 32),
        dropout=0.075,
        hidden_in_draws=0.3,
        inverses=(),
        half_turns=False,
        rehearsal=0.0,
        lr=1e-4,
        steps=100_000,
        smoothing=0.0,
        draws=50,
        crop=1024,
    ),
}
