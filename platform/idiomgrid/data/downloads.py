"""The files of a published set: found in the user's copy, or else fetched once and checked."""

from pathlib import Path, PurePosixPath

from idiomgrid.data.languages import language_code
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data, PublishedFile
from idiomgrid.store.files import file_digest


class MissingDataError(InputError):
    """A published set is not there."""


def _needed(settings: Data) -> list[PublishedFile]:
    languages = () if settings.held_out_language else settings.languages or ()
    wanted = {language_code(language, "data.languages") for language in languages}
    chosen = [file for file in settings.files if not file.language or language_code(file.language) in wanted]
    return chosen or list(settings.files)


def fetch(settings: Data) -> Path:
    """Downloads the files that the cache lacks, and gives their folder."""
    import pooch

    cache, needed = pooch.os_cache("idiomgrid") / str(settings.name), _needed(settings)
    files = pooch.create(cache, settings.url, registry={file.name: f"sha256:{file.sha256}" for file in needed})
    for index, file in enumerate(needed):
        try:
            files.fetch(file.name, progressbar=True)
        except (OSError, ValueError) as error:
            cause = "what arrived has the wrong SHA-256" if "SHA256 hash" in str(error) else str(error)[:300]
            raise MissingDataError(
                f"{settings.name} could not be downloaded ({cause}). "
                "Name a copy of its authors' repository with --data, or fetch these by other means:",
                *(f"  {files.get_url(lacking.name)} to {cache / lacking.name}" for lacking in needed[index:]),
            ) from None
    return cache


def find(path: Path, settings: Data, warnings: list[str]) -> dict[str, Path]:
    """The needed files by name. `path` is the authors' repository, a folder or file in it, or the folder above it."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and path.name not in {PurePosixPath(file.name).name for file in settings.files}:
        raise InputError(f"{path}: is no file of {settings.name}; write a benchmark for a file of your own")
    folder, found = path if path.is_dir() else path.parent, {}
    for file in _needed(settings):
        parts = PurePosixPath(file.name).parts
        inside = [one for start in range(len(parts)) if (one := folder.joinpath(*parts[start:])).is_file()]
        copies = inside[:1] or sorted(folder.glob(f"*/{file.name}"))
        if len(copies) > 1:
            raise InputError(f"{path}: holds {settings.name} twice, as {copies[0]} and {copies[1]}; name one's folder")
        if copies:
            found[file.name] = copies[0]
            if file_digest(copies[0]) != file.sha256:
                warnings.append(f"{copies[0]} differs from the published file, so scores may not be comparable")
        elif file.split != "train":
            raise MissingDataError(f"{path}: lacks {file.name} of {settings.name}; name a copy of its repository")
    return found
