"""OME's XML. It is edited, not written anew, so that everything else in it stays."""

import uuid
from xml.dom.minidom import Document, Element, parseString

from ...header import Step, Zoom

_SHAPES = ("Rectangle", "Ellipse", "Point", "Line", "Polyline", "Polygon", "Label", "Mask")
_MICROMETRE = "\N{MICRO SIGN}m"  # the schema's default


def spacing(description: bytes) -> dict[str, Step]:
    """The steps of the first image."""
    steps = {}
    for pixels in _all(_parse(description), "Pixels")[:1]:
        for axis in "XYZT":
            name, unit = ("TimeIncrement", "s") if axis == "T" else (f"PhysicalSize{axis}", _MICROMETRE)
            if size := float(pixels.getAttribute(name) or 0):
                steps[axis] = Step.of(size, pixels.getAttribute(f"{name}Unit") or unit)
    return steps


def rewritten(description: bytes, zoom: Zoom, kept: list[bool] | None, planes: int) -> bytes:
    """The description of a copy.

    :param kept: for each image with pixels, whether the copy has it, in order and in ``planes`` pages. None if the file
        is one of a set, whose references to each other then stay as they are.
    """
    document = _parse(description)
    images = _all(document, "Pixels")
    if kept is not None:
        if (root := document.documentElement) and root.hasAttribute("UUID"):
            root.setAttribute("UUID", uuid.uuid4().urn)
        stored = [pixels for pixels in images if _all(pixels, "TiffData")]
        for number, (pixels, has) in enumerate(zip(stored, kept, strict=False)):
            old = _all(pixels, "TiffData")
            new = _element(document, pixels, "TiffData" if has else "MetadataOnly")
            if has:
                new.setAttribute("IFD", str(planes * sum(kept[:number])))
                new.setAttribute("PlaneCount", str(planes))
            pixels.insertBefore(new, old[0])
            for element in old:
                pixels.removeChild(element)
    if zoom.factor > 1:
        for pixels in images:
            for axis in "XY":
                pixels.setAttribute(f"Size{axis}", str(int(pixels.getAttribute(f"Size{axis}")) * zoom.factor))
                if size := pixels.getAttribute(f"PhysicalSize{axis}"):
                    pixels.setAttribute(f"PhysicalSize{axis}", repr(float(size) / zoom.factor))
        for shape in (shape for union in _all(document, "Union") for name in _SHAPES for shape in _all(union, name)):
            _zoom_shape(document, shape, zoom)
    return document.toxml("UTF-8") + b"\0"


def _zoom_shape(document: Document, shape: Element, zoom: Zoom) -> None:
    """Make a region of interest follow, by its affine transform."""
    if not _all(shape, "Transform"):
        shape.insertBefore(_element(document, shape, "Transform"), shape.firstChild)
    transform = _all(shape, "Transform")[0]
    for row in (0, 1):
        for column in (0, 1, 2):
            value = float(transform.getAttribute(f"A{row}{column}") or row == column)
            value = zoom.edge(value, row == 0) if column == 2 else value * zoom.factor
            transform.setAttribute(f"A{row}{column}", repr(value))


def _parse(description: bytes) -> Document:
    return parseString(description.rstrip(b"\0").strip())


def _all(parent: Document | Element, name: str) -> list[Element]:
    return list(parent.getElementsByTagNameNS("*", name))


def _element(document: Document, parent: Element, name: str) -> Element:
    return document.createElementNS(parent.namespaceURI, f"{parent.prefix}:{name}" if parent.prefix else name)
