"""Finding, checking and opening users' pictures."""

import io
import math
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any, cast

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from idiomgrid.data.text import clean
from idiomgrid.errors import InputError

MAX_PIXELS = 80_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What sets a picture upright, for each value of EXIF's orientation."""


def open_picture(source: Path | bytes) -> Image.Image:
    """The picture as a viewer shows it: upright, in RGB, and on white where it is transparent."""
    name = "the picture" if isinstance(source, bytes) else f"picture {source}"
    too_large = f"{name} has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise InputError(too_large)
            return _as_rgb(_in_eight_bits(_upright(file), getattr(file, "tag_v2", {}), name))
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is broken, or is none of {', '.join(FORMATS)}") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{name} is broken ({error})") from error


def _upright(picture: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also writes the EXIF data back, and fails on a tag that a camera gave another type."""
    # Loading turns a TIFF, and takes its tag away.
    picture.load()
    turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return picture if turn is None else picture.transpose(turn)


def shrunk(picture: Image.Image, max_pixels: int | None) -> Image.Image:
    scale = math.sqrt((max_pixels or math.inf) / (picture.width * picture.height))
    if scale < 1:
        picture = picture.resize((max(int(picture.width * scale), 1), max(int(picture.height * scale), 1)))
    return picture.convert("RGB")


def _in_eight_bits(picture: Image.Image, tiff_tags: Mapping[int, Any], name: str) -> Image.Image:
    """Pillow's own conversion clips deep grey to white, and floating-point grey to black."""
    if picture.mode.startswith("I;16"):
        scale = 2 ** tiff_tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
        picture = picture.convert("I").point(lambda level: level / (scale / 255)).convert("L")
    elif picture.mode == "F" and all(0 <= level <= 1 for level in cast(tuple[float, float], picture.getextrema())):
        picture = picture.point(lambda level: level * 255 + 0.5).convert("L")
    elif picture.mode in ("F", "I"):
        kind = "floating-point levels outside 0 to 1" if picture.mode == "F" else "signed or 32-bit levels"
        raise InputError(f"{name} has {kind}, so it is unknown which is white; save it with 8 or 16 bits a channel")
    else:
        return picture
    white_is_zero = tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    return ImageOps.invert(picture) if white_is_zero else picture


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def broken_pictures(paths: Iterable[Path]) -> dict[Path, str]:
    """Decodes each picture once, keeping none, and says what is wrong with those that fail."""

    def fault(path: Path) -> str | None:
        try:
            open_picture(path)
        except InputError as error:
            return str(error)
        return None

    distinct = list(dict.fromkeys(paths))
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        return {path: cause for path, cause in zip(distinct, pool.map(fault, distinct), strict=True) if cause}


def locate_picture(folder: Path, name: str) -> Path:
    """The file that `name` means inside `folder`, whichever slash, case or Unicode normal form it is written in."""
    written = PureWindowsPath(name)
    leaves = f"picture '{name}' lies outside the data folder; put it under {folder} and give its path from there"
    relative = os.path.normpath(written.as_posix())
    try:
        if written.root and not written.drive:
            relative = os.path.relpath(Path(relative).resolve(), folder.resolve())
        parts = Path(relative).parts
        if written.drive or ".." in parts:
            raise InputError(leaves)
        path, mode, linked = folder.absolute(), 0, False
        for part in parts:
            path, mode = _entry(path, part)
            linked |= stat.S_ISLNK(mode)
        if not (stat.S_ISREG(mode) or path.is_file()):
            raise FileNotFoundError
    except (OSError, ValueError):
        raise InputError(f"picture '{name}' is missing from {folder}") from None
    if linked and not path.resolve().is_relative_to(hub_cache_of(folder) or folder.resolve()):
        raise InputError(f"{leaves} (a link leads out of it)")
    return path


def hub_cache_of(folder: Path) -> Path | None:
    """The Hub's cache, if the folder is a data set's copy in it. All files there are links to other parts of it."""
    for parent in folder.resolve().parents:
        if parent.name == "snapshots" and parent.parent.name.startswith("datasets--"):
            return parent.parent.parent
    return None


def _entry(folder: Path, name: str) -> tuple[Path, int]:
    """The path and file mode. Only a name that is not written as on disk costs a listing of the folder."""
    with suppress(FileNotFoundError):
        path = folder / name
        return path, path.lstat().st_mode
    spellings = _listing(folder, folder.stat().st_mtime_ns).get(clean(name).casefold(), [name])
    spellings = [spelling for spelling in spellings if clean(spelling) == clean(name)] or spellings
    if len(spellings) > 1:
        raise InputError(f"picture '{name}' could be any of {', '.join(sorted(spellings))} in {folder}")
    path = folder / spellings[0]
    return path, path.lstat().st_mode


@lru_cache(maxsize=256)
def _listing(folder: Path, _changed: int) -> dict[str, list[str]]:
    names = defaultdict(list)
    for entry in folder.iterdir():
        names[clean(entry.name).casefold()].append(entry.name)
    return names
