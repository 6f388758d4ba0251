"""The files of a public data set: found in the user's folder, or else fetched once and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from idiomgrid.errors import InputError
from idiomgrid.store.files import file_digest


@dataclass(frozen=True)
class Release:
    name: str
    url: str
    """The authors' repository at a fixed commit, to which a file's name is added."""
    sha256: Mapping[str, str]
    """By each file's path in the repository."""

    def fetch(self, names: Sequence[str]) -> dict[str, Path]:
        """Downloads those that the cache lacks."""
        import pooch

        cache = pooch.os_cache("idiomgrid") / self.name
        registry = {name: f"sha256:{self.sha256[name]}" for name in names}
        files = pooch.create(cache, self.url, registry=registry)
        for index, name in enumerate(names):
            try:
                files.fetch(name, progressbar=True)
            except (OSError, ValueError) as error:
                cause = "what arrived has the wrong SHA-256" if "SHA256 hash" in str(error) else str(error)[:300]
                raise InputError(
                    f"{self.name} could not be downloaded ({cause}). "
                    "Name a copy of its authors' repository with --data, or fetch these by other means:",
                    *(f"  {files.get_url(lacking)} to {cache / lacking}" for lacking in names[index:]),
                ) from None
        return {name: cache / name for name in names}

    def find(self, path: Path, names: Sequence[str]) -> dict[str, Path]:
        """Those that are there. `path` is the repository, a folder or file in it, or the folder that holds it."""
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.is_file() and path.name not in {PurePosixPath(name).name for name in self.sha256}:
            raise InputError(
                f"{path}: is no file of {self.name}; for a file of your own, write a benchmark without data.source"
            )
        folder, found = path if path.is_dir() else path.parent, {}
        for name in names:
            parts = PurePosixPath(name).parts
            inside = [file for start in range(len(parts)) if (file := folder.joinpath(*parts[start:])).is_file()]
            files = inside[:1] or sorted(folder.glob(f"*/{name}"))
            if len(files) > 1:
                raise InputError(f"{path}: holds {self.name} twice, as {files[0]} and {files[1]}; name one's folder")
            if files:
                found[name] = files[0]
        return found

    def altered(self, files: Mapping[str, Path]) -> list[Path]:
        return [file for name, file in files.items() if file_digest(file) != self.sha256[name]]
