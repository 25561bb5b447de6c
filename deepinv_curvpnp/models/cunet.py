"""C-UNet, the blind denoiser."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, NamedTuple, get_args

import deepinv as dinv
import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..checks import check_keywords, check_positive, check_shape
from ..hardware import Precision, reduced_dtype
from ..tiling import overview, windows
from . import engines
from .engines import Engine
from .levels import FlatRegions
from .padding import cut_to, pad_to_multiple
from .ranges import Range
from .unet import SIZES, STRIDE, Layout, UNet
from .weights import Location, Source, damaged, read_weights, write_weights

Level = float | Sequence[float] | np.ndarray | Tensor
_HALO = 32  # pixels of context around a tile


class Parts(NamedTuple):
    """What C-UNet computes on the way to its result."""

    image: Tensor  #: The denoised image.
    sigma: Tensor  #: The estimated noise level, of shape (B,).
    level_map: Tensor  #: The estimator's map, of shape (B, 1, H, W).
    rough: Tensor  #: The estimator's pre-denoised image.
    curvature: Tensor  #: The Gaussian curvature of ``rough``.
    csam_image: Tensor  #: The attention module's clean image.


class CUNet(dinv.models.Denoiser):
    r"""A denoiser that estimates the noise level itself, and is guided by the image's curvature.

    This is the C-UNet of *CurvPnP: Plug-and-play Blind Image Restoration with Deep Curvature Denoiser*. An estimator
    :math:`E` gives a level map :math:`s` and a pre-denoised image :math:`\tilde x`; the denoiser :math:`D` also sees
    the Gaussian curvature :math:`K` of that image:

    .. math::

        (s, \tilde x) = E(y), \qquad \hat x = y + D(y, \operatorname{mean}(s), K(\tilde x))

    It takes (B, C, H, W) images of any size. Those that reach far outside [0, 1] are shifted and shrunk into it on the
    way in, so signed and bright ones lose nothing. With another number of channels than the weights have, each
    channel is denoised on its own as a grey image. It computes in its parameters' type and returns the input's.

    :param pretrained: ``"gaussian"`` (white noise), ``"photo"`` (camera noise), ``"restoration"`` (iterates of
        :class:`BlindHQS`), a weights file, the authors' ``(estimator.pth, denoiser.pth)``, or ``None``.
    :param size: without weights, ``"small"``, ``"shipped"`` (the default), ``"paper"``, or the
        :class:`~deepinv_curvpnp.models.Layout` of the estimator and of the denoiser.
    :param in_channels: without weights, the channels that the network takes.
    :param level_map: without weights, ``False`` hides the noise level from the denoiser, for ablation.
    :param curvature_map: likewise for the curvature.
    :param precision: ``torch.float16``, ``torch.bfloat16``, or ``"auto"`` for one of them where it is faster.
    :param tile: process larger images in tiles of this side, in bounded memory, at one level for the whole image.
    :param engine: ``"auto"``, ``"plain"`` for the reference path, or ``"triton"`` for the fused GPU kernels.
    :param show_progress_bar: show a bar over the tiles.
    :param device: where to put the weights.

    >>> denoiser = CUNet()
    >>> y = 0.5 + 0.1 * torch.randn(1, 3, 64, 64)
    >>> round(denoiser.estimate_noise(y).item(), 2)
    0.1
    >>> bool((denoiser(y) - 0.5).abs().mean() < 0.01)
    True
    """

    def __init__(
        self,
        pretrained: Source | None = "gaussian",
        *,
        size: str | tuple[Layout, Layout] | None = None,
        in_channels: int = 3,
        level_map: bool = True,
        curvature_map: bool = True,
        precision: Precision = None,
        tile: int | None = None,
        engine: engines.EngineName = "auto",
        show_progress_bar: bool = False,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        check_positive(tile=tile, in_channels=in_channels)
        if engine not in get_args(engines.EngineName):
            raise ValueError(f"engine must be one of {get_args(engines.EngineName)}, not {engine!r}.")
        if precision not in (None, "auto", torch.float32, torch.float16, torch.bfloat16):
            raise ValueError(f"precision must be None, 'auto', torch.float16 or torch.bfloat16, not {precision!r}.")
        self.precision, self.tile, self.engine, self.show_progress_bar = precision, tile, engine, show_progress_bar
        self.fits_range = True  #: Whether an image well outside [0, 1] is shifted and shrunk into it.
        #: What the weights file says beyond the architecture: ``training``, and the loop's constants ``hqs``.
        self.metadata: dict[str, Any] = {}
        if pretrained is None:
            if isinstance(size, str) and size not in SIZES:
                raise ValueError(f"size must be one of {', '.join(SIZES)} or two layouts, not {size!r}.")
            layouts = SIZES[size or "shipped"] if size is None or isinstance(size, str) else size
            self._build(*layouts, in_channels, level_map, curvature_map)
        elif size is not None or not (level_map and curvature_map):
            raise ValueError("A weights file sets its own architecture: pass pretrained=None to choose one.")
        else:
            self._load(pretrained)
        self.to(device=device, memory_format=torch.channels_last)

    def forward(self, x: Tensor, sigma: Level | None = None, **kwargs: Any) -> Tensor:
        """Denoise ``x``.

        :param sigma: the noise level as a number, one value an image, or a (B, 1, H, W) map; by default estimated.
        """
        check_keywords(kwargs)
        check_shape(x)
        if sigma is None:
            return self.denoise_adaptively(x, lambda level: level)[0]
        return self._result(x, self._as_level(sigma, x))

    def denoise_adaptively(
        self, x: Tensor, rule: Callable[[Tensor], Tensor], local: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Denoise at ``rule(estimate)``, and return the result and the estimate, of shape (B, 1, 1, 1).

        :param local: estimate a level around each pixel, as :meth:`estimate_noise_map` does.
        """
        check_shape(x)
        level, *rough = self._repeat(("measure", local), lambda x: self._measure(x, local), x)
        return self._result(x, rule(level), *rough), level.mean(1, keepdim=True)

    def estimate_noise(self, x: Tensor) -> Tensor:
        """The noise level of each image, of shape (B,). Flat, noise-free regions do not count."""
        flats, level_map, _ = self._read(x)
        return self._unfold(flats.overall_level(level_map), x).mean((1, 2, 3))

    def estimate_noise_map(self, x: Tensor) -> Tensor:
        """The noise level around each pixel, of shape (B, 1, H, W)."""
        flats, level_map, _ = self._read(x)
        return self._unfold(flats.local_level(level_map), x).mean(1, keepdim=True)

    def analyse(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The estimator alone, in one piece: its level map, of shape (B, 1, H, W), and its pre-denoised image."""
        _, level_map, rough = self._read(x, whole=True)
        assert rough is not None
        return self._unfold(level_map, x).mean(1, keepdim=True), self._unfold(_unpad(rough, self._fold(x)), x)

    def decompose(
        self, x: Tensor, sigma: Level | Callable[[Tensor], Tensor] | None = None, detach: bool = False
    ) -> Parts:
        """Denoise ``x`` in one piece, and return every intermediate image too.

        :param sigma: as for a call, or a rule as for :meth:`denoise_adaptively`.
        :param detach: pass no gradient into the estimator from the denoiser, nor out of it to ``x``, as in training.
        """
        cut = Tensor.detach if detach else Tensor.contiguous
        flats, level_map, rough = self._read(x.detach() if detach else x, whole=True)
        assert rough is not None
        folded, estimate = self._fold(x), self._unfold(flats.overall_level(level_map), x)
        if callable(sigma) and not isinstance(sigma, dinv.physics.Physics):
            level = self._fold_level(sigma(cut(estimate)), x)
        else:
            level = self._fold_level(cut(estimate) if sigma is None else self._as_level(sigma, x), x)
        image, curvature, csam_image = self._refine(self._pad(folded), _pad_to_stride(level), cut(rough))
        image, rough, curvature, csam_image = (
            self._unfold(_unpad(part, folded), x).to(x.dtype) for part in (image, rough, curvature, csam_image)
        )
        level_map = self._unfold(level_map, x).mean(1, keepdim=True)
        return Parts(image, estimate.mean((1, 2, 3)), level_map, rough, curvature, csam_image)

    def save(self, path: Location, dtype: torch.dtype | None = None) -> None:
        """Write a weights file for ``pretrained=``, by default in float16 only if that loses nothing."""
        write_weights(path, self.state_dict(), self.metadata | self.architecture, dtype)

    @property
    def loop_constants(self) -> dict[str, float] | None:
        """The loop's ``lambda`` and ``sigma_0``, if the weights were trained inside it."""
        return self.metadata.get("hqs")

    @property
    def architecture(self) -> dict[str, Any]:
        """The layouts and switches, as a weights file stores them."""
        layouts = {"estimator": asdict(self.estimator.layout), "denoiser": asdict(self.denoiser.layout)}
        return layouts | {"channels": self.channels, "level_map": self.level_map, "curvature_map": self.curvature_map}

    def _build(self, estimator: Layout, denoiser: Layout, channels: int, level_map: bool, curvature_map: bool) -> None:
        self.channels, self.level_map, self.curvature_map = channels, level_map, curvature_map
        self.estimator = UNet(channels, channels + 1, estimator)
        self.denoiser = UNet(2 * channels + 1, channels, denoiser, attention=True)

    def _load(self, source: Source) -> None:
        state, stored = read_weights(source)
        try:
            estimator, denoiser = Layout(**stored.pop("estimator")), Layout(**stored.pop("denoiser"))
            switches = stored.pop("channels", 3), stored.pop("level_map", True), stored.pop("curvature_map", True)
            with torch.device("meta"):
                self._build(estimator, denoiser, *switches)
            self.load_state_dict({name: t.to(torch.float32, copy=True) for name, t in state.items()}, assign=True)
        except (RuntimeError, TypeError, ValueError) as error:
            raise damaged(source, error) from error
        self.metadata = stored
        self.eval()

    def _engine(self, x: Tensor) -> Engine:
        return engines.choose_engine(self.engine, x.device, self.training)

    def _run(self, network: UNet, *inputs: Tensor) -> list[Tensor]:
        x, dtype = inputs[0], network.head.weight.dtype
        reduced = reduced_dtype(self.precision, x.device)
        with torch.autocast(x.device.type, reduced) if reduced else nullcontext():
            prepared = (tensor.to(dtype).movedim(1, -1).contiguous().movedim(-1, 1) for tensor in inputs)
            return [out.to(x.dtype) for out in engines.run(network, self._engine(x), *prepared)]

    def _repeat(self, name: Hashable, function: engines.Pass, *inputs: Tensor) -> tuple[Tensor, ...]:
        """``function(*inputs)``, which a GPU may replay as one graph. It must never wait for a value."""
        if not self._fits(inputs[0]):
            return function(*inputs)
        key = name, self.precision, self.level_map, self.curvature_map, self.fits_range
        return self._engine(inputs[0]).repeat(self, key, function, inputs)

    def _measure(self, x: Tensor, local: bool) -> tuple[Tensor, ...]:
        """The level and, unless it takes tiles, the padded rough image."""
        sample = x if local or self._fits(x) else overview(x)
        flats, level_map, rough = self._read(sample)
        level = self._unfold(flats.local_level(level_map) if local else flats.overall_level(level_map), x)
        return (level,) if rough is None or sample is not x else (level, rough)

    def _result(self, x: Tensor, *guides: Tensor) -> Tensor:
        return self._repeat("denoise", lambda *inputs: (self._denoise(*inputs),), x, *guides)[0].to(x.dtype)

    def _range(self, padded: Tensor) -> Range:
        if self.fits_range:
            return self._engine(padded).find_range(padded)
        return Range(padded.new_zeros(len(padded), 1, 1, 1), padded.new_ones(len(padded), 1, 1, 1))

    def _estimate(self, padded: Tensor) -> tuple[Tensor, Tensor]:
        """The level map and the pre-denoised image."""
        span = self._range(padded)
        out = span.scale * self._run(self.estimator, span.enter(padded))[0]
        return out[:, :1], padded + out[:, 1:]

    def _refine(self, padded: Tensor, level: Tensor, rough: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The result, the curvature and the CSAM's image."""
        span = self._range(padded)
        image, level, rough = span.enter(padded), level / span.scale, rough / span.scale
        curvature = engines.curvature(self._engine(rough), rough) if self.curvature_map else torch.zeros_like(rough)
        inputs = torch.cat([image, (level if self.level_map else torch.zeros_like(level)).to(padded), curvature], 1)
        residual, csam_image = self._run(self.denoiser, inputs, image, curvature)
        return torch.addcmul(padded, span.scale, residual), curvature, span.leave(csam_image)

    def _fits(self, x: Tensor) -> bool:
        return self.tile is None or max(x.shape[-2:]) <= self.tile

    def _read(self, x: Tensor, whole: bool = False) -> tuple[FlatRegions, Tensor, Tensor | None]:
        """Of the folded image: its flat regions, its level map and, unless it takes tiles, its pre-denoised one."""
        check_shape(x)
        x = self._fold(x)
        flats = FlatRegions(x)
        if whole or self._fits(x):
            level_map, rough = self._estimate(self._pad(flats.hide(x)))
            return flats, _unpad(level_map, x), flats.show(rough, self._pad(x))
        return flats, self._by_tiles(lambda tile: self._estimate(self._pad(tile))[0], flats.hide(x)), None

    def _denoise(self, x: Tensor, level: Tensor, rough: Tensor | None = None) -> Tensor:
        def whole(image: Tensor, level: Tensor) -> Tensor:
            padded = self._pad(image)
            guide = self._estimate(padded)[1] if rough is None else rough
            return _unpad(self._refine(padded, _pad_to_stride(level), guide)[0], image)

        inputs = self._fold(x), self._fold_level(level, x)
        out = whole(*inputs) if self._fits(x) else self._by_tiles(whole, *inputs, bar=self.show_progress_bar)
        return self._unfold(out, x).contiguous()

    def _by_tiles(self, function: Callable[..., Tensor], x: Tensor, *others: Tensor, bar: bool = False) -> Tensor:
        assert self.tile is not None
        out = None
        tiles = windows(x.shape, self.tile, _HALO, STRIDE)
        for window in tqdm(tiles, unit="tile", leave=False, disable=not bar):
            part = function(*(tensor[window.outer] for tensor in (x, *others)))
            if out is None:
                out = part.new_empty(*part.shape[:2], *x.shape[-2:])
            out[window.core] = part[window.inner]
        assert out is not None
        return out

    def _fold(self, x: Tensor) -> Tensor:
        """``x``, or its channels as grey images where the network takes another number of them."""
        return x if x.shape[1] == self.channels else x.reshape(-1, 1, *x.shape[-2:])

    def _fold_level(self, level: Tensor, x: Tensor) -> Tensor:
        groups = 1 if x.shape[1] == self.channels else x.shape[1]
        return level.expand(len(x), groups, -1, -1).flatten(0, 1)[:, None].expand(-1, -1, *x.shape[-2:])

    @staticmethod
    def _unfold(folded: Tensor, x: Tensor) -> Tensor:
        return folded.reshape(len(x), -1, *folded.shape[-2:])

    def _pad(self, folded: Tensor) -> Tensor:
        dtype = torch.promote_types(self.denoiser.head.weight.dtype, torch.float32)
        return _pad_to_stride(folded.to(dtype)).expand(-1, self.channels, -1, -1)

    def _as_level(self, sigma: Level, x: Tensor) -> Tensor:
        if isinstance(sigma, dinv.physics.Physics):
            raise TypeError("CUNet got a physics as sigma. Wrap it in deepinv_curvpnp.training.BlindDenoising.")
        dtype = torch.promote_types(x.dtype, torch.float32)
        level = torch.as_tensor(sigma, dtype=dtype)
        if not isinstance(sigma, Tensor) and not ((level >= 0) & level.isfinite()).all():
            raise ValueError(f"sigma must be finite and not negative, but is {sigma}.")
        if level.shape[1:] == (1, *x.shape[-2:]) and len(level) in (1, len(x)):
            return level.to(x.device)
        if level.shape[1:].numel() != 1 or level.numel() not in (1, len(x)):
            raise ValueError(
                f"sigma must be a number, one value an image or a (B, 1, H, W) map, but has the shape "
                f"{tuple(level.shape)} for images of shape {tuple(x.shape)}."
            )
        return level.reshape(-1, 1, 1, 1).to(x.device, non_blocking=x.is_cuda)


def _pad_to_stride(x: Tensor) -> Tensor:
    return pad_to_multiple(x, STRIDE, reflect=True)


def _unpad(padded: Tensor, like: Tensor) -> Tensor:
    cropped = cut_to(padded, like.shape)
    return cropped.mean(1, keepdim=True) if like.shape[1] < cropped.shape[1] else cropped
