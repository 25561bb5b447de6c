"""ImageJ's description, and its tags of labels, colour tables and selections."""

import re
import warnings
from typing import Any

import tifffile

from ...directories import Encoding, Tag, Tags
from ...exif import DESCRIPTION
from ...header import Step, Zoom

COUNTS, METADATA = 50838, 50839
_DRAWN = ("ROI", "Overlays")  # in pixels, in a format of their own


def describes(tags: Tags) -> bool:
    """Whether a page's description is ImageJ's."""
    return DESCRIPTION in tags and tags[DESCRIPTION].data.startswith((b"ImageJ=", b"SCIFIO="))


def spacing(metadata: dict[str, Any], across: float, down: float) -> dict[str, Step]:
    """The steps, given the pixels to ImageJ's unit."""
    unit, steps = metadata.get("unit"), {}
    if unit and across > 0 and down > 0:
        steps = {"X": Step.of(1 / across, str(unit)), "Y": Step.of(1 / down, str(metadata.get("yunit", unit)))}
    if isinstance(metadata.get("spacing"), int | float):
        steps["Z"] = Step.of(abs(metadata["spacing"]), str(metadata.get("zunit", unit or "pixel")))
    if isinstance(metadata.get("finterval"), int | float):
        steps["T"] = Step(metadata["finterval"], str(metadata.get("tunit", "s")).replace("sec", "s"))
    return steps


def zoomed(tags: Tags, metadata: dict[str, Any] | None, zoom: Zoom, encoding: Encoding) -> Tags:
    """The tags that change when the image is enlarged. Its pixel size is in the resolution."""

    def origin(found: re.Match[bytes]) -> bytes:
        return b"%borigin=%r" % (found[1], zoom.edge(float(found[2]), found[1] == b"x"))

    description = tags[DESCRIPTION]
    changed = {
        DESCRIPTION: description._replace(data=re.sub(rb"\b([xy])origin=([-+.\deE]+)", origin, description.data))
    }
    if metadata and any(key in metadata for key in _DRAWN):
        warnings.warn("ImageJ's selections and overlays are not kept in an enlarged image.", stacklevel=2)
        rest = {key: value for key, value in metadata.items() if key not in _DRAWN}
        tags = {code: tag for code, tag in tags.items() if code not in (COUNTS, METADATA)}
        for code, kind, _, data, _ in tifffile.imagej_metadata_tag(rest, encoding.order):  # type: ignore[arg-type]
            changed[code] = Tag(kind, data)
    return tags | changed
