"""OME's XML. It is edited, not written anew, so that everything else in it stays."""

import re
import uuid
from xml.dom.minidom import Document, Element, parseString
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError, ParserCreate

from ...directories import Tags
from ...exif import DESCRIPTION
from ...header import Step, Zoom

_SHAPES = ("Rectangle", "Ellipse", "Point", "Line", "Polyline", "Polygon", "Label", "Mask")
_ATTRIBUTE_BREAK = re.compile(rb"<\w[^<>\t\n\r]*[\t\n\r][^<>]*>")
_MICROMETRE = "\N{MICRO SIGN}m"  # the schema's default


def xml_of(tags: Tags) -> str | None:
    """A page's description, if it is OME's and is well formed."""
    description = tags[DESCRIPTION].data.strip(b"\0 \r\n") if DESCRIPTION in tags else b""
    if not description.endswith(b"OME>"):
        return None
    xml = description.decode(errors="replace")
    try:
        ParserCreate().Parse(xml, True)
    except ExpatError:
        return None
    return xml


def spacing(xml: str) -> dict[str, Step]:
    """The steps of the first image."""
    steps = {}
    for pixels in ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[:1]:
        for axis in "XYZT":
            name, unit = ("TimeIncrement", "s") if axis == "T" else (f"PhysicalSize{axis}", _MICROMETRE)
            if size := float(pixels.get(name) or 0):
                steps[axis] = Step.of(size, pixels.get(f"{name}Unit", unit))
    return steps


def rewritten(xml: str, zoom: Zoom, kept: list[bool] | None, planes: int) -> bytes:
    """The description of a copy.

    :param kept: for each image with pixels, whether the copy has it, in order and in ``planes`` pages. None if the file
        is one of a set, whose references to each other then stay as they are.
    """
    document = parseString(xml)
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
    # minidom leaves a line break in an attribute as it is, and the next reader would make a space of it.
    return _ATTRIBUTE_BREAK.sub(_escaped, document.toxml("UTF-8")) + b"\0"


def _escaped(tag: re.Match[bytes]) -> bytes:
    return re.sub(rb"[\t\n\r]", lambda space: b"&#%d;" % space[0][0], tag[0])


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


def _all(parent: Document | Element, name: str) -> list[Element]:
    return list(parent.getElementsByTagNameNS("*", name))


def _element(document: Document, parent: Element, name: str) -> Element:
    return document.createElementNS(parent.namespaceURI, f"{parent.prefix}:{name}" if parent.prefix else name)
