"""Data sets on the Hugging Face Hub: `hf://datasets/ORG/NAME`, with an optional `@REVISION` and `/PATH`.

They are downloaded into the Hub's own cache, which other tools share, and are then read as a cloned repository is.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from idiomgrid.data.downloads import MissingDataError, NotDownloadedError
from idiomgrid.data.pictures import SUFFIXES
from idiomgrid.data.repositories import CARD, read_card
from idiomgrid.errors import InputError
from idiomgrid.spec.base import digest
from idiomgrid.spec.data import Data
from idiomgrid.store.artifacts import Store

if TYPE_CHECKING:
    from huggingface_hub import HfUri


def is_on_hub(location: object) -> bool:
    return isinstance(location, str) and location.startswith("hf://")


def _parse(location: str) -> "HfUri":
    from huggingface_hub import parse_hf_uri

    expected = f"{location}: a data set on the Hub is written hf://datasets/ORG/NAME, or with @REVISION after it"
    try:
        uri = parse_hf_uri(location.rstrip("/"))
    except ValueError:
        raise InputError(expected) from None
    if uri.type != "dataset" or ".." in PurePosixPath(uri.path_in_repo).parts:
        raise InputError(expected)
    return uri


@contextmanager
def _naming_the_cause(uri: "HfUri", *, download: bool) -> Iterator[None]:
    from huggingface_hub import errors

    name = f"hf://datasets/{uri.id}"
    try:
        yield
    except errors.GatedRepoError:
        raise MissingDataError(
            f"{name} is gated: accept its terms at https://huggingface.co/datasets/{uri.id}, then run "
            "`hf auth login` or set HF_TOKEN"
        ) from None
    except errors.RevisionNotFoundError:
        raise MissingDataError(f"{name} has no revision {uri.revision!r}") from None
    except errors.RepositoryNotFoundError:
        raise MissingDataError(
            f"{name}: the Hub has no such data set. Check the name; if it is private, run `hf auth login` or set "
            "HF_TOKEN"
        ) from None
    except InputError:
        raise
    except Exception as error:  # The library lets its HTTP client's and its downloader's own errors through.
        if not download:
            raise NotDownloadedError(f"{name} is not downloaded yet; `idiomgrid run` will fetch it") from None
        cause = (str(error) or type(error).__name__).strip().splitlines()[0][:200]
        raise MissingDataError(
            f"{name} could not be downloaded ({cause}); run again to resume, or name a copy with --data"
        ) from error


def _snapshot(uri: "HfUri", patterns: list[str] | None, *, download: bool) -> Path:
    from huggingface_hub import snapshot_download

    with _naming_the_cause(uri, download=download):
        folder = snapshot_download(
            uri.id, repo_type="dataset", revision=uri.revision, allow_patterns=patterns, local_files_only=not download
        )
    return Path(folder)


def _needed(uri: "HfUri", card_folder: Path, settings: Data) -> list[str] | None:
    """Patterns for the files to download, so that other configurations' tables stay on the Hub. None is all."""
    if settings.files or (settings.reader and not uri.path_in_repo):
        return None
    if uri.path_in_repo:
        tables = [uri.path_in_repo, f"{uri.path_in_repo}/*"]
    else:
        configuration = read_card(card_folder, settings.config)
        by_split = configuration.patterns or {}
        patterns = [pattern for patterns in by_split.values() for pattern in patterns] or ["*"]
        tables = [str(PurePosixPath(configuration.folder, pattern)) for pattern in patterns]
    pictures = [f"*{spelling}" for suffix in SUFFIXES for spelling in (suffix, suffix.upper())]
    # In these patterns one star also matches slashes.
    return [CARD, *(pattern.replace("**/", "*") for pattern in tables), *pictures]


def fetch(location: str, settings: Data, *, download: bool = True) -> tuple[Path, Path]:
    """The set's folder in the cache, which is named after its commit, and the path in it that `location` names."""
    uri = _parse(location)
    folder = _snapshot(uri, [CARD], download=download)
    try:
        needed = _needed(uri, folder, settings)
    except InputError as error:
        raise InputError(*(problem.replace(str(folder), name_of(location)) for problem in error.problems)) from None
    _snapshot(replace(uri, revision=folder.name), needed, download=download)
    return folder, folder / uri.path_in_repo


def name_of(location: str) -> str:
    """The repository's address, without a revision or a path."""
    return f"hf://datasets/{_parse(location).id}"


def pinned(location: str, settings: Data, store: Store | None, *, download: bool) -> str:
    """The address at one commit, once its files are in the cache. A store keeps the commit that it first saw."""
    uri = _parse(location)
    pin = f"pins/{digest(['dataset', uri.id, uri.revision])}"
    commit = store.files.read(pin) if store else None
    if commit:
        uri = replace(uri, revision=commit.decode())
    elif download:
        print(f"Fetching {location}", file=sys.stderr, flush=True)
    folder, _ = fetch(uri.to_uri(), settings, download=download)
    commit = folder.name.encode()
    if store and download:
        # Of two jobs that pin at once, the first decides.
        commit = store.files.write_once(pin, commit)
    return replace(uri, revision=commit.decode()).to_uri()
