import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, ImageSequence
from PIL.PngImagePlugin import PngInfo

from deepinv_curvpnp.files.images import read_header, read_image, write_image

from .pictures import assert_camera_exif, camera_exif, pixels, rewritten

PHOTO = pixels((32, 48, 3), "uint8")
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6" dc:source="a &amp; b">'
    b"<tiff:Orientation>6</tiff:Orientation><xmp:Thumbnails><rdf:Alt>old</rdf:Alt></xmp:Thumbnails>"
    b"</rdf:Description></x:xmpmeta>"
)


def frames_of(path):
    with Image.open(path) as image:
        return [
            (np.array(frame.convert("RGBA")), frame.info.get("duration")) for frame in ImageSequence.Iterator(image)
        ]


@pytest.mark.parametrize(("real", "name"), [("WEBP", "a.jpg"), ("TIFF", "a.png"), ("PNG", "a.tif"), ("BMP", "a")])
def test_a_file_is_known_by_its_contents(tmp_path, real, name):
    Image.fromarray(PHOTO).save(tmp_path / name, real, lossless=True)
    assert np.array_equal(read_image(tmp_path / name)[0][0].transpose(1, 2, 0), PHOTO)


def test_png_keeps_its_colour_chunks_and_text(tmp_path):
    info = PngInfo()
    chunks = {b"gAMA": struct.pack(">I", 100000), b"cHRM": bytes(range(32)), b"cICP": bytes([9, 16, 0, 1])}
    for name, data in chunks.items():
        info.add(name, data)
    info.add_text("Source", "scanner 7")
    info.add_text("Long", "words " * 50, zip=True)
    info.add_itxt("Title", "图 <&>", "zh")
    Image.fromarray(PHOTO).save(tmp_path / "a.png", pnginfo=info, dpi=(254, 508))
    copy = rewritten(tmp_path / "a.png", factor=2)
    assert all(copy.read_bytes().count(name + data) == 1 for name, data in chunks.items())
    assert Image.open(copy).text == Image.open(tmp_path / "a.png").text and Image.open(copy).info["dpi"] == (508, 1016)


@pytest.mark.parametrize("source", [".jpg", ".png", ".webp", ".avif"])
@pytest.mark.parametrize("target", [".jpg", ".png", ".webp", ".tif"])
def test_exif_and_xmp_are_kept_without_what_is_stale(tmp_path, source, target):
    info = PngInfo()
    info.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    Image.fromarray(PHOTO).save(path := tmp_path / f"a{source}", exif=camera_exif(6), xmp=XMP, pnginfo=info)
    assert_camera_exif(copy := rewritten(path, target))
    with Image.open(copy) as image:
        assert image.size == (32, 48)
        assert image.info["xmp"] == XMP.replace(b"6", b"1").replace(
            XMP[XMP.index(b"<xmp:T") : XMP.index(b"</rdf:D")], b""
        )


def test_an_orientation_that_was_not_applied_stays(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.jpg", xmp=XMP)
    with Image.open(rewritten(tmp_path / "a.jpg")) as copy:
        assert copy.size == (48, 32) and b'tiff:Orientation="6"' in copy.info["xmp"]


def test_the_thumbnail_goes_and_the_makers_note_stays_in_its_place(tmp_path):
    note, thumbnail = b"a note with offsets", b"\xff\xd8 the old picture \xff\xd9"
    main = struct.pack("<HHHIII", 1, 34665, 4, 1, 26, 56)
    photo = struct.pack("<HHHIIHHIII", 2, 37500, 7, len(note), 86, 40962, 4, 1, 48, 0)
    second = struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 86 + len(note), 514, 4, 1, len(thumbnail), 0)
    block = b"Exif\0\0II*\0\x08\0\0\0" + main + photo + second + note + thumbnail
    Image.fromarray(PHOTO).save(tmp_path / "a.jpg", exif=block, comment="hello")
    with Image.open(copy := rewritten(tmp_path / "a.jpg", factor=2)) as image:
        assert image.info["exif"].index(note) == block.index(note) and image.info["comment"] == b"hello"
        assert image.getexif().get_ifd(34665) == {37500: note, 40962: 96}
    assert b"old picture" not in copy.read_bytes()


@pytest.mark.parametrize(
    ("source", "target"), [(".png", ".png"), (".gif", ".png"), (".webp", ".webp"), (".avif", ".png")]
)
def test_an_animation_keeps_its_frames_and_times(tmp_path, source, target):
    first, *others = (Image.fromarray(pixels((16, 24, 3), "uint8", seed)) for seed in range(3))
    path = tmp_path / f"a{source}"
    first.save(path, save_all=True, append_images=others, duration=[40, 100, 70], loop=0, lossless=True)
    before, after = frames_of(path), frames_of(rewritten(path, target))
    assert [time for _, time in after] == [40, 100, 70]
    assert all(
        np.abs(a.astype(int) - b).max() <= (source == ".avif") for (a, _), (b, _) in zip(before, after, strict=True)
    )


def test_equal_webp_pages_are_not_merged(tmp_path):
    write_image(tmp_path / "a.webp", data := pixels((1, 3, 9, 7), "uint8").repeat(3, 0))
    assert len(frames_of(tmp_path / "a.webp")) == 3 and np.array_equal(read_image(tmp_path / "a.webp")[0], data)


def test_a_stereo_jpeg_has_two_pages_and_a_gain_map_is_no_page(tmp_path):
    photo, path = Image.fromarray(PHOTO), tmp_path / "a.jpg"
    photo.save(path, "MPO", save_all=True, append_images=[ImageOps.mirror(photo)])
    assert np.array_equal(tifffile.imread(rewritten(path, ".tif")), [frame[..., :3] for frame, _ in frames_of(path)])
    with pytest.raises(ValueError, match="2 pages or frames"):
        rewritten(path)
    photo.save(path, "MPO", save_all=True, append_images=[photo.convert("L").reduce(2)])
    assert read_header(path).shape[0] == 1 and "gain map" in read_header(path).notes[0]


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_half_a_jpeg_is_refused_but_not_an_untidy_one(tmp_path, options):
    Image.fromarray(PHOTO).save(path := tmp_path / "a.jpg", quality=95, **options)
    whole, expected = path.read_bytes(), read_image(path)[0]
    path.write_bytes(whole[:20] + bytes(3) + whole[20:] + b"trailer")
    assert np.array_equal(read_image(path)[0], expected)
    path.write_bytes(whole[: len(whole) * 2 // 3] + b"\xff\xd9")
    with pytest.raises(ValueError, match="premature end"):
        read_image(path)


@pytest.mark.parametrize("source", [".jpg", ".png", ".bmp", ".tif"])
@pytest.mark.parametrize("target", [".jpg", ".png", ".bmp", ".tif"])
def test_the_printed_size_stays(tmp_path, source, target):
    Image.fromarray(PHOTO).save(path := tmp_path / f"a{source}", dpi=(300, 150))
    with Image.open(rewritten(path, target, factor=2)) as copy:
        assert [float(value) for value in copy.info["dpi"]] == pytest.approx([600, 300], abs=0.1)


def test_a_cmyk_jpeg_looks_the_same(tmp_path):
    Image.new("CMYK", (16, 16), (200, 30, 90, 10)).save(tmp_path / "a.jpg", quality=100)
    for suffix in (".jpg", ".tif"):
        assert np.allclose(Image.open(rewritten(tmp_path / "a.jpg", suffix)), (200, 30, 90, 10), atol=1)


def test_a_heic_is_turned_once(tmp_path):
    """The file is 24x16, red at its top left and blue below, with the orientation 6."""
    (path := tmp_path / "a.HEIC").write_bytes((Path(__file__).parent / "data" / "turned.heic").read_bytes())
    assert_camera_exif(copy := rewritten(path, ".png"))
    shown = np.array(Image.open(copy))
    assert shown.shape == (24, 16, 3) and np.allclose(shown[2, [2, -2]], [(20, 20, 200), (250, 20, 20)], atol=6)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_an_avif_keeps_its_channels(tmp_path, mode):
    Image.new("RGBA", (24, 16), (200, 30, 90, 77)).convert(mode).save(path := tmp_path / "a.avif", quality=100)
    with Image.open(rewritten(path, ".png")) as copy:
        assert copy.mode == mode and np.allclose(copy, Image.open(path), atol=2)


def test_a_deep_avif_keeps_its_bits_and_its_curve(tmp_path):
    data = pixels((16, 24, 3), "uint16") % 1024
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(data, 100, bitspersample=10, primaries=9, transfer=16))
    copy = rewritten(tmp_path / "a.avif", ".png").read_bytes()
    assert np.array_equal(imagecodecs.png_decode(copy) >> 6, data) and b"cICP\x09\x10\x00\x01" in copy


@pytest.mark.parametrize(
    ("contents", "values", "shown"),
    [
        (b"P6 1 1 65535\n\x01\x02\x03\x04\x05\x06", [258, 772, 1286], [258, 772, 1286]),
        (b"P5\n# twelve bits\n2 1\n4095\n\x0f\xff\x00\x00", [4095, 0], [65535, 0]),
        (b"P2 2 1 15\n15 1\n", [15, 1], [255, 17]),
        (b"P1 2 1\n1 0\n", [0, 255], [0, 255]),
    ],
)
def test_netpbm_keeps_its_depth_and_its_white(tmp_path, contents, values, shown):
    (path := tmp_path / "a.pnm").write_bytes(contents)
    assert read_image(rewritten(path))[0].ravel().tolist() == values
    assert imagecodecs.png_decode(rewritten(rewritten(path), ".png").read_bytes()).ravel().tolist() == shown


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_a_bitmap_looks_the_same(tmp_path, mode):
    Image.fromarray(2 * PHOTO).convert(mode).save(tmp_path / "a.bmp")
    assert np.array_equal(frames_of(rewritten(tmp_path / "a.bmp"))[0][0], frames_of(tmp_path / "a.bmp")[0][0])


@pytest.mark.parametrize("kind", ["GIF", "BMP", "PPM", "AVIF", "PNG", "WEBP", "TIFF", "JPEG"])
def test_damage_is_only_ever_a_refusal(tmp_path, kind):
    Image.fromarray(PHOTO).save(file := io.BytesIO(), kind)
    for length in (0, 5, 17, 60, file.tell() // 2):
        (tmp_path / "a.png").write_bytes(file.getvalue()[:length])
        with pytest.raises(ValueError, match="cannot be read"):
            read_image(tmp_path / "a.png")
