"""The command line's grammar."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from ..files.formats import MAX_PIXELS, WRITTEN
from .axes import axes_option

KERNEL_CHOICES = (
    "a file (picture, stack, .npy, .mat or text), gaussian:STD, disk:RADIUS, airy:RADIUS, motion:LENGTH,ANGLE, "
    "widefield:APERTURE,NANOMETRES or confocal:APERTURE,NANOMETRES"
)


def build_parser() -> ArgumentParser:
    """The parser of every command. Its result names, as ``module``, the module that runs it."""
    parser = ArgumentParser(prog="curvpnp", description="Restore images without knowing their noise or their blur.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, module: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        added.set_defaults(module=module)
        return added

    _add_restoring(command("denoise", "restoring", "remove noise"))

    deblur = command("deblur", "restoring", "remove blur, known or not")
    _add_kernel(deblur, f"the blur: {KERNEL_CHOICES}; gaussian, disk or motion alone is fitted; default: estimated")
    deblur.add_argument("--save-kernel", action="store_true", help="also write the kernel, as NAME.kernel.tif")
    _add_restoring(deblur)
    deblur.add_argument("--linear", action="store_true", help="undo the sRGB curve first, and put it back after")
    dropout = deblur.add_argument_group("without trained weights")
    dropout.add_argument("--method", choices=("curvpnp", "dropout"), default="curvpnp", help="default: curvpnp")
    dropout.add_argument("--preset", choices=("default", "paper"), help="the dropout method's recipe")
    dropout.add_argument("--steps", type=_positive(int), help="the most steps of the dropout method")
    dropout.add_argument("--seed", type=int, help="of the dropout method (default: 0)")
    dropout.add_argument("--uncertainty", action="store_true", help="also write NAME.uncertainty.tif")

    upscale = command("upscale", "restoring", "enlarge")
    upscale.add_argument("--factor", type=int, choices=range(2, 9), required=True, metavar="N", help="2 to 8")
    _add_kernel(upscale, f"the blur before each block's top left pixel was kept: {KERNEL_CHOICES}; default: bicubic")
    _add_restoring(upscale)

    _add_train(command("train", "train", "train or fine-tune the denoiser on a folder of clean images"))
    _add_benchmark(command("benchmark", "benchmark", "measure quality and speed beside deepinv's own methods"))
    return parser


def _positive(kind: Callable[[str], float], zero: bool = False) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not (0 < value < math.inf or (zero and value == 0)):
            raise ArgumentTypeError(f"must be {'0 or more' if zero else 'above 0'}, not {text}")
        return value

    return number


def _add_kernel(parser: ArgumentParser, summary: str) -> None:
    parser.add_argument("--kernel", help=summary)
    parser.add_argument("--flip-kernel", action="store_true", help="turn it by 180 degrees, if it is for correlation")
    parser.add_argument(
        "--voxel",
        nargs="+",
        type=_positive(float),
        metavar="UM",
        help="a pixel's side, then the step between planes, for a microscope's kernel (default: the file's)",
    )


def _add_engine(parser: ArgumentParser, summary: str) -> None:
    parser.add_argument("--engine", choices=("auto", "plain", "triton"), default="auto", help=summary)


def _add_hardware(parser: ArgumentParser, precision: str) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1 or mps (default: the fastest there is)")
    parser.add_argument("--precision", choices=("auto", "float32", "float16", "bfloat16"), default=precision)
    parser.add_argument("-q", "--quiet", action="store_true", help="print only problems")


def _add_restoring(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="IN",
        help=f"files of up to {MAX_PIXELS // 10**6} megapixels, folders, or patterns such as *.png",
    )
    add("-o", "--output", required=True, metavar="OUT", help="a file for one input, or a folder")
    add("--sigma", type=_positive(float, zero=True), help="even noise of this level, in the file's units")
    add("--gain", type=_positive(float), help="photon noise with this value for one photon (default: either is found)")
    add("--offset", type=float, help="the camera's value for no light; nothing comes back below it")
    add("--axes", type=axes_option, help="of the pages, such as Z, TZ or T4Z; Z makes volumes (default: the file's)")
    add("--nodata", type=float, metavar="VALUE", help="of pixels with no data (default: NaN, and the file's own)")
    add("--keep-outliers", action="store_true", help="treat hot and dead pixels as part of the scene")
    add("--strength", type=_positive(float), default=1.0, help="a factor on the level: above 1 is smoother")
    add("--range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="black and white (default: 0 255, or the data's)")
    add("--weights", help="gaussian, photo, restoration, or a file from `curvpnp train`")
    add(
        "--networks",
        nargs=3,
        metavar=("GAUSSIAN", "PHOTO", "RESTORATION"),
        help="weights for all three roles; with your own, no shipped file is read",
    )
    add("--fast", action="store_true", help="several times faster, for about 1 dB")
    add("--tile", type=_positive(int), default=1024, help="a smaller tile needs less memory (default: 1024)")
    add(
        "--format",
        choices=[suffix[1:] for suffix in WRITTEN],
        metavar="SUFFIX",
        help="of the files in OUT, such as png or tif (default: each input's)",
    )
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace outputs, except in an input folder")
    existing.add_argument("--skip-existing", action="store_true", help="pass over inputs that are done")
    add("--compare", action="store_true", help="also write NAME.compare.png, before and after")
    add("--json", action="store_true", help="print each file's noise, iterations and time as a line of JSON")
    _add_hardware(parser, "auto")
    parser.set_defaults(
        kernel=None, flip_kernel=False, factor=1, method="curvpnp", uncertainty=False, save_kernel=False
    )


def _add_train(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("-o", "--output", type=Path, default=Path("run"), metavar="OUT", help="the run's folder (default: run)")
    add(
        "--recipe",
        choices=("gaussian", "photo", "restoration", "paper"),
        default="gaussian",
        help="default: gaussian",
    )
    add("--from", dest="start", metavar="WEIGHTS", help="fine-tune shipped weights or a file")
    add("--size", choices=("small", "shipped", "paper"), help="of a new network (default: the recipe's)")
    add("--no-level-map", action="store_true", help="ablation: hide the level from the denoiser")
    add("--no-curvature-map", action="store_true", help="ablation: hide the curvature from the denoiser")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=_positive(int), help="default: the recipe's")
    budget.add_argument("--minutes", type=_positive(float), help="a time budget, in place of steps")
    add("--patch", type=_positive(int), help="the side of a training crop")
    add("--batch", type=_positive(int), help="crops a step, on each process")
    add("--lr", type=_positive(float), help="the peak learning rate")
    add("--validation", type=Path, metavar="FOLDER", help="default: a few images held out of the training folder")
    add("--seed", type=int, default=0)
    add("--resume", action="store_true", help="go on from the checkpoint in OUT, given the same options")
    _add_engine(parser, "triton fuses the network's layers on an NVIDIA GPU")
    _add_hardware(parser, "auto")


def _add_benchmark(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", nargs="+", metavar="TABLE", help="speed, gpu, or names of quality tables; `list` shows them")
    add("-o", "--output", type=Path, metavar="OUT", help="write each table to OUT/NAME.md too")
    add("--overwrite", action="store_true", help="replace tables that exist")
    add("--images", type=Path, metavar="FOLDER", help="the clean images of the quality tables")
    add("--noisy", type=Path, metavar="FOLDER", help="their noisy captures, in the same order, for real-noise")
    add("--kernels", type=Path, metavar="FOLDER", help="with levin_N.npy and usrnet_N.npy")
    add("--drunet", type=Path, metavar="FILE", help="DRUNet's colour weights, to run the peers with")
    add("--rows", metavar="TEXT", help="only the rows whose name contains this")
    add(
        "--sizes", nargs="+", default=["64", "512"], metavar="PX", help="512 or 3000x4000, to time at (default: 64 512)"
    )
    add("--batch", type=_positive(int), default=1, help="for speed")
    add("--no-peers", action="store_true", help="for speed: leave out deepinv's methods, which may not fit in memory")
    _add_engine(parser, "for speed: of the modules")
    _add_hardware(parser, "float32")
