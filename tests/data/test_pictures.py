import io
import struct
import unicodedata

import pytest
from PIL import Image, ImageOps

from idiomgrid.data import pictures
from idiomgrid.data.pictures import locate_picture, open_picture
from idiomgrid.errors import InputError


def encoded(picture, format="PNG", **options):
    content = io.BytesIO()
    picture.save(content, format, **options)
    return content.getvalue()


RED = Image.new("RGB", (8, 4), "red")


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (encoded(RED.convert("P")), (255, 0, 0)),
        (encoded(RED.convert("CMYK"), "JPEG"), (255, 0, 0)),
        (encoded(RED, "WEBP", lossless=True), (255, 0, 0)),
        (encoded(Image.new("RGBA", (8, 4), (0, 0, 0, 0))), (255, 255, 255)),
        (encoded(Image.new("P", (8, 4), 0), transparency=0), (255, 255, 255)),
        (encoded(Image.new("I;16", (8, 4), 0x8080)), (128, 128, 128)),
    ],
    ids=["palette", "CMYK", "WebP", "transparent", "transparent palette", "16-bit"],
)
def test_pictures_open_as_a_viewer_shows_them(content, colour):
    picture = open_picture(content)
    assert picture.mode == "RGB"
    assert picture.getpixel((0, 0)) == pytest.approx(colour, abs=2)


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert open_picture(encoded(RED, "JPEG", exif=exif)).size == (4, 8)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(Image.frombytes("RGB", (3, 2), bytes(range(18))), format, exif=exif)
    found, expected = open_picture(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert (found.size, found.tobytes()) == (expected.size, expected.tobytes())


def test_a_tag_of_the_wrong_type_does_not_hinder_the_rotation():
    orientation = struct.pack(">HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack(">HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0MM\0*" + struct.pack(">IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    assert open_picture(encoded(RED, "JPEG", exif=exif)).size == (4, 8)


def test_broken_and_oversized_pictures_are_refused(monkeypatch):
    whole = encoded(Image.effect_noise((64, 64), 50))
    for content in (b"", b"<html>", whole[: len(whole) // 2]):
        with pytest.raises(InputError, match="broken"):
            open_picture(content)
    monkeypatch.setattr(pictures, "MAX_PIXELS", 64 * 64 - 1)
    with pytest.raises(InputError, match="limit"):
        open_picture(whole)


def test_a_picture_is_found_however_its_path_is_written(tmp_path):
    path = tmp_path / "images" / unicodedata.normalize("NFD", "café\u202f1.png")
    path.parent.mkdir()
    path.touch()
    for name in ("images/café 1.png", ".\\Images\\CAFÉ 1.PNG", "images/../images/café 1.png", str(path)):
        assert locate_picture(tmp_path, name).samefile(path)


def test_a_path_may_not_leave_the_folder(tmp_path):
    folder, outside = tmp_path / "data", tmp_path / "data-2.png"
    folder.mkdir()
    outside.touch()
    (folder / "link.png").symlink_to(outside)
    for name in ("../data-2.png", "..\\data-2.png", str(outside), "C:\\data\\a.png", "link.png"):
        with pytest.raises(InputError, match="outside the data folder"):
            locate_picture(folder, name)
    for name in ("absent.png", "no/folder.png", ".", "x" * 5000):
        with pytest.raises(InputError, match="missing"):
            locate_picture(folder, name)


@pytest.mark.parametrize(
    ("picture", "options", "grey"),
    [
        (Image.new("I;16", (2, 2), 64 * 257), {}, 64),
        (Image.new("I;16B", (2, 2), 64 * 257), {}, 64),
        (Image.new("I;16", (2, 2), 64 * 257), {"tiffinfo": {262: 0}}, 191),
        (Image.new("F", (2, 2), 0.25), {}, 64),
    ],
    ids=["16-bit", "big-endian", "white is zero", "floating point"],
)
def test_deep_tiffs_keep_their_tones(picture, options, grey):
    assert open_picture(encoded(picture, "TIFF", **options)).getpixel((0, 0)) == (grey,) * 3


@pytest.mark.parametrize(("mode", "level"), [("I", 2**20), ("F", 300.0), ("F", -0.5), ("F", float("nan"))])
def test_a_tiff_whose_white_is_unknown_is_refused_by_name(tmp_path, mode, level):
    Image.new(mode, (2, 2), level).save(tmp_path / "scan.tif")
    with pytest.raises(InputError, match=r"scan\.tif has .* unknown which is white"):
        open_picture(tmp_path / "scan.tif")
