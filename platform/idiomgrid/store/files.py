"""Whole-or-nothing files in a folder or an S3 bucket."""

import hashlib
import os
import uuid
from pathlib import Path, PurePosixPath

from pyarrow import fs

from idiomgrid.errors import InputError


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Files:
    """Paths are relative to the root, with forward slashes."""

    def __init__(self, location: str) -> None:
        self.is_local = "://" not in location
        self.location = str(Path(location).expanduser().resolve()) if self.is_local else location.rstrip("/")
        if self.is_local:
            self.filesystem, self.root = fs.LocalFileSystem(), self.location
        elif location.startswith("s3://"):
            # Not from_uri, which asks Amazon for the bucket's region even when the endpoint is elsewhere.
            self.filesystem = fs.S3FileSystem(endpoint_override=os.environ.get("AWS_ENDPOINT_URL"))
            self.root = self.location.removeprefix("s3://")
        else:
            raise InputError(f"{location}: a store is a folder or an s3:// URI")

    def __reduce__(self) -> tuple[type["Files"], tuple[str]]:
        # Each process finds its own credentials; none travel with a task.
        return Files, (self.location,)

    def full(self, path: str) -> str:
        return str(PurePosixPath(self.root, path))

    def read(self, path: str) -> bytes | None:
        try:
            with self.filesystem.open_input_stream(self.full(path), compression=None) as stream:
                return stream.read()
        except FileNotFoundError:
            return None

    def write(self, path: str, content: bytes) -> None:
        """Readers see the old content or the new, never a part."""
        if not self.is_local:
            with self.filesystem.open_output_stream(self.full(path), compression=None) as stream:
                stream.write(content)
            return
        target = Path(self.full(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}")
        draft.write_bytes(content)
        draft.replace(target)

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, sorted."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.full(folder), allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith("."))

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each file below a folder."""
        base = self.full(folder)
        entries = self.filesystem.get_file_info(fs.FileSelector(base, recursive=True, allow_not_found=True))
        return {entry.path.removeprefix(f"{base}/"): entry.size for entry in entries if entry.is_file}

    def remove(self, path: str) -> None:
        """Removes a file or a whole folder, if it is there."""
        full = self.full(path)
        try:
            if self.filesystem.get_file_info(full).type == fs.FileType.Directory:
                self.filesystem.delete_dir(full)
            else:
                self.filesystem.delete_file(full)
        except FileNotFoundError:
            return

    def upload(self, source: Path, folder: str) -> None:
        fs.copy_files(str(source), self.full(folder), fs.LocalFileSystem(), self.filesystem)

    def download(self, folder: str, target: Path) -> None:
        fs.copy_files(self.full(folder), str(target), self.filesystem, fs.LocalFileSystem())
