"""XMP packets, edited as text so that everything else in them stays as it is."""

import re

#: What a copy no longer has: thumbnails, and the gain map or the film that a phone appends to a JPEG.
_GONE = rb"(?:xmp|xap):Thumbnails|Container:Directory|hdrgm:\w+|G?Camera:(?:MotionPhoto|MicroVideo)\w*"
_GONE += rb"|xmpNote:HasExtendedXMP"


def fitted(packet: bytes, height: int, width: int, turned: bool) -> bytes:
    """The packet of a copy of this size. Unless the copy was turned, its orientation is as true as it was."""
    values = {
        b"tiff:ImageWidth|exif:PixelXDimension": width,
        b"tiff:ImageLength|exif:PixelYDimension": height,
    } | ({b"tiff:Orientation": 1} if turned else {})
    for names, value in values.items():
        packet = re.sub(rb"(\s(?:%b)\s*=\s*[\"']|<(?:%b)\b[^<>]*>\s*)\d+" % (names, names), rb"\g<1>%d" % value, packet)
    packet = re.sub(rb"(?s)<(%b)\b[^<>]*?(?:/>|>.*?</\1>)" % _GONE, b"", packet)
    return re.sub(rb"\s(?:%b)\s*=\s*(?:\"[^\"]*\"|'[^']*')" % _GONE, b"", packet)
