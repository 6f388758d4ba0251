"""Pictures that lie inside a table: as bytes, as the `datasets` library's `Image`, or as base64 text.

Each is written to a cache under the digest of its bytes, and its place in the table is taken by a short reference.
The rest of the reading then holds text alone, however many gigabytes the pictures have.
"""

import base64
import hashlib
import io
import re
import string
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from platformdirs import user_cache_path

from idiomgrid.data.pictures import SUFFIXES
from idiomgrid.data.text import check_size, text_blocks
from idiomgrid.data.workbooks import unreadable
from idiomgrid.errors import InputError, StepError
from idiomgrid.store.files import Files

REFERENCE = re.compile(r"embedded-picture-([0-9a-f]{64})")

_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*|....ftypavi[fs]", re.DOTALL
)
# How those signatures begin in base64. Some JSON writers put a backslash before each slash.
_OPENINGS = ("/9j/", "\\/9j\\/", "iVBORw0KGg", "R0lGOD", "UklGR", "Qk", "SUkq", "TU0A", "AAAA")
_BASE64 = re.compile(
    r"(?<![A-Za-z0-9+/])(?:data:image/[\w.+-]{1,20};base64,|data:image\\/[\w.+-]{1,20};base64,)?"
    rf"(?P<code>(?:{'|'.join(map(re.escape, _OPENINGS))})"
    r"(?:[A-Za-z0-9+/]|\\/){32}(?:[A-Za-z0-9+/]++|\\/)*+)={0,2}"
)
_WITHIN_A_PICTURE = string.ascii_letters + string.digits + "+/=\\:;,.-"


def cache_folder() -> Path:
    return user_cache_path("idiomgrid") / "embedded"


def embedded_file(text: str) -> Path | None:
    """The file that a reference stands for. None for any other text."""
    reference = REFERENCE.fullmatch(text)
    return cache_folder() / reference[1] if reference else None


def is_picture(text: str) -> bool:
    """Whether a cell's text is a picture's path, or stands for an embedded picture."""
    return text.lower().endswith(SUFFIXES) or REFERENCE.fullmatch(text) is not None


def write_to_cache(name: str, content: bytes) -> Path:
    """Gives the file. One that is there already is trusted only if it has the same bytes."""
    file = cache_folder() / name
    try:
        if not file.is_file() or file.read_bytes() != content:
            Files(str(cache_folder())).write(name, content)
    except (OSError, StepError) as error:
        raise InputError(f"{file} cannot be written ({error}); XDG_CACHE_HOME names another cache") from error
    return file


def reference_to(content: bytes) -> str:
    digest = hashlib.sha256(content).hexdigest()
    write_to_cache(digest, content)
    return f"embedded-picture-{digest}"


def _decoded(match: re.Match[str]) -> str:
    code = match["code"].replace("\\", "")
    if not _SIGNATURE.match(base64.b64decode(code[:16])):
        return match[0]
    # A spreadsheet cuts a long cell off anywhere. What is left is then named as a broken picture, by its row.
    if len(code) % 4 == 1:
        code = code[:-1]
    return reference_to(base64.b64decode(code + "=="))


def unpack_text(text: str) -> str:
    """The text with a reference in place of each base64 picture. It may be one cell, or many rows of a file."""
    if not any(opening in text for opening in _OPENINGS):
        return text
    unpacked, pictures = _BASE64.subn(_decoded, text)
    return unpacked if pictures else text


def unpacked_file(path: Path) -> str:
    """A text file with references in place of its pictures. Only what is left counts towards the limit on a table."""
    parts = []
    size = 0
    unfinished = ""
    for block in text_blocks(path):
        # A picture may go on in the next block, so the text is cut where none can.
        text = unfinished + block
        finished = text.rstrip(_WITHIN_A_PICTURE)
        unfinished = text[len(finished) :]
        parts.append(unpack_text(finished))
        size += len(parts[-1])
        check_size(path, size + len(unfinished))
    return "".join(parts) + unpack_text(unfinished)


def _encoded(picture: Image.Image) -> bytes:
    """The bytes of the picture's file, if it is still as it was opened, or else its pixels without loss."""
    file = Path(getattr(picture, "filename", None) or "")
    if file.is_file():
        with Image.open(file) as saved:
            if (saved.size, saved.mode) == (picture.size, picture.mode) and saved.tobytes() == picture.tobytes():
                return file.read_bytes()
    output = io.BytesIO()
    is_plain = picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
    picture.save(output, "PNG" if is_plain else "TIFF", exif=picture.getexif())
    return output.getvalue()


def unpack(value: Any) -> Any:
    """A cell's value with a reference in place of each picture, at any depth."""
    if isinstance(value, str):
        return unpack_text(value)
    if isinstance(value, bytes | bytearray):
        if _SIGNATURE.match(value):
            return reference_to(bytes(value))
        return unreadable(f"({len(value):,} bytes)", "holds bytes that are neither a whole picture nor stored as text")
    if isinstance(value, Image.Image):
        return reference_to(_encoded(value))
    if isinstance(value, Mapping):
        if "bytes" in value and value.keys() <= {"bytes", "path"}:
            content = value["bytes"]
            return reference_to(content) if isinstance(content, bytes) else unpack(content or value.get("path"))
        return {key: unpack(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [unpack(entry) for entry in value]
    if isinstance(value, tuple):
        return tuple(unpack(entry) for entry in value)
    return value
