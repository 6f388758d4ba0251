"""The files of a published set: found in the user's copy, or else fetched once and checked."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import httpx
from filelock import FileLock
from platformdirs import user_cache_path
from pydantic import ValidationError
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt, wait_exponential
from tqdm import tqdm

from idiomgrid.data.languages import language_code
from idiomgrid.data.text import read_text
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data, PublishedFile
from idiomgrid.store.files import file_digest

_ATTEMPTS = 3
# Waits of 1, 2, 4, … seconds then add up to three minutes, which outlasts a rate limit's usual minute.
_ATTEMPTS_WHILE_BUSY = 9
_LONGEST_WAIT_SECONDS = 60
_BUSY = (408, 429, 500, 502, 503, 504)
# A range counts the bytes that are sent, so they must not be compressed.
_HEADERS = {"Accept-Encoding": "identity"}


class MissingDataError(InputError):
    """A published set is not there. The first line says why."""


class NotDownloadedError(MissingDataError):
    """A run would download it."""


def _needed(settings: Data) -> list[PublishedFile]:
    languages = () if settings.held_out_language else settings.languages or ()
    wanted = {language_code(language, "data.languages") for language in languages}
    files = [file for file in settings.files if settings.subset is None or file.subset in (None, settings.subset)]
    chosen = [file for file in files if not (wanted and file.language) or language_code(file.language) in wanted]
    return chosen or list(settings.files)


def _pictures(checksums: Path | None) -> list[PublishedFile]:
    files = []
    for number, line in enumerate(read_text(checksums).splitlines() if checksums else (), 1):
        try:
            files += [PublishedFile(sha256=line[:64], name=line[66:])] if line else []
        except ValidationError:
            raise InputError(
                f"{checksums}, line {number}: expected a SHA-256, two spaces and a relative path"
            ) from None
    return files


def _is_intact(path: Path, file: PublishedFile) -> bool:
    return path.is_file() and file_digest(path) == file.sha256


def _is_busy(error: BaseException) -> bool:
    return isinstance(error, httpx.HTTPStatusError) and error.response.status_code in _BUSY


def _seconds_to_wait(attempt: RetryCallState) -> float:
    """As long as the server asks for, or else twice as long as the last time."""
    error = attempt.outcome and attempt.outcome.exception()
    asked = error.response.headers.get("Retry-After", "") if isinstance(error, httpx.HTTPStatusError) else ""
    if asked.isdecimal():
        return min(int(asked), _LONGEST_WAIT_SECONDS)
    return wait_exponential(max=_LONGEST_WAIT_SECONDS)(attempt)


@retry(
    retry=retry_if_exception(_is_busy),
    wait=_seconds_to_wait,
    stop=stop_after_attempt(_ATTEMPTS_WHILE_BUSY),
    reraise=True,
)
def _receive(client: httpx.Client, name: str, part: Path, bar: tqdm) -> None:
    """Adds to `part` what it lacks. The bar counts files, and a file's bytes as its fractions."""
    start = part.stat().st_size if part.exists() else 0
    with client.stream("GET", quote(name), headers={"Range": f"bytes={start}-"} if start else {}) as response:
        if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        resumed = response.raise_for_status().status_code == httpx.codes.PARTIAL_CONTENT
        length, shown = int(response.headers.get("Content-Length", 0)), 0.0
        try:
            with part.open("ab" if resumed else "wb") as output:
                for chunk in response.iter_bytes():
                    output.write(chunk)
                    step = min(len(chunk) / length, 0.99 - shown) if length else 0
                    shown += step
                    bar.update(step)
        finally:
            bar.update(-shown)


def _download(client: httpx.Client, file: PublishedFile, cache: Path, bar: tqdm) -> None:
    """A file gets its name only once it is whole and checked."""
    target, part = cache / file.name, cache / f"{file.name}.part"
    target.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            _receive(client, file.name, part, bar)
        except (httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError):
            if attempt == _ATTEMPTS:
                raise
            continue
        if _is_intact(part, file):
            part.replace(target)
            bar.update(1)
            return
        part.unlink(missing_ok=True)
    raise OSError(f"{file.name} arrived with the wrong SHA-256")


def fetch(settings: Data, *, download: bool) -> Path:
    """The set's folder in the cache, once it holds every needed file."""
    cache = user_cache_path("idiomgrid") / str(settings.name)
    files = [*_needed(settings), *_pictures(settings.checksums)]
    lacking = [file for file in files if not _is_intact(cache / file.name, file)]
    if not lacking:
        return cache
    if not settings.url:
        raise MissingDataError(f"{settings.name} cannot be downloaded; name a copy of its makers' files with --data")
    if not download:
        raise NotDownloadedError(f"{settings.name} is not downloaded yet; `idiomgrid run` will fetch it")
    url = settings.url.removesuffix("/") + "/"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(cache.with_name(f"{cache.name}.lock")),
            httpx.Client(base_url=url, headers=_HEADERS, follow_redirects=True, timeout=30) as client,
            tqdm(desc=settings.name, total=len(lacking), bar_format="{l_bar}{bar}| {remaining}") as bar,
            ThreadPoolExecutor(8) as pool,
        ):
            # The first file alone, so that a machine that is offline fails once.
            _download(client, lacking[0], cache, bar)
            list(pool.map(lambda file: _download(client, file, cache, bar), lacking[1:]))
    except (OSError, httpx.HTTPError) as error:
        cause = (str(error) or type(error).__name__).splitlines()[0][:200]
        lacking = [file for file in lacking if not _is_intact(cache / file.name, file)]
        raise MissingDataError(
            f"{settings.name} could not be downloaded ({cause}); run again to resume, or name a copy with --data",
            f"Or fetch the {len(lacking)} files that are lacking by other means{', such as' * (len(lacking) > 8)}:",
            *(f"  {url}{quote(file.name)} to {cache / file.name}" for file in lacking[:8]),
        ) from None
    return cache


def find(path: Path, settings: Data, warnings: list[str]) -> dict[str, Path]:
    """The needed files by name. `path` is the authors' repository, a folder or file in it, or a folder above it."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and path.name not in {PurePosixPath(file.name).name for file in settings.files}:
        raise InputError(f"{path}: is no file of {settings.name}; write a benchmark for a file of your own")
    folder, found = path if path.is_dir() else path.parent, {}
    for file in _needed(settings):
        parts = PurePosixPath(file.name).parts
        shortened = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
        inside = [one for one in shortened if one.is_file()]
        copies = inside[:1] or sorted(folder.glob(f"*/{file.name}")) or sorted(folder.glob(f"*/*/{file.name}"))
        if len(copies) > 1:
            raise InputError(f"{path}: holds {settings.name} twice, as {copies[0]} and {copies[1]}; name one's folder")
        if copies:
            found[file.name] = copies[0]
            if file_digest(copies[0]) != file.sha256:
                warnings.append(f"{copies[0]} differs from the published file, so scores may not be comparable")
        elif file.split != "train":
            raise MissingDataError(f"{path}: lacks {file.name} of {settings.name}; name a copy of its makers' files")
    return found
