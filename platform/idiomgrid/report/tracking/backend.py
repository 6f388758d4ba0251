"""Where MLflow keeps its runs, and a client for it. MLflow is imported only when there is something to write."""

import logging
import os
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from filelock import FileLock
from platformdirs import user_cache_path

from idiomgrid.spec.base import digest
from idiomgrid.store.artifacts import Store

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_SECRET_PARAMETER = r"(?i)[?&;][\w.-]*(?:pass|pwd|secret|token|key|sig|odbc)[\w.-]*=([^&;]+)"
DEFAULTS = {
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


class TrackingBackend:
    """A given URI, or MLFLOW_TRACKING_URI, or else a SQLite file of our own.

    That file lies in a local store. SQLite cannot live in a bucket, so for an S3 store it lies in this machine's cache.
    """

    def __init__(self, store: Store, tracking_uri: str | None) -> None:
        self.folder = Path(store.files.full("mlflow"))
        if not store.files.is_local:
            from huggingface_hub import cached_assets_path

            self.folder = cached_assets_path("idiomgrid", "mlflow", digest(store.files.location))
        self.database = self.folder / "mlflow.db"
        given = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self.is_ours = not given
        self.uri = given or _sqlite_uri(self.database)
        self.is_server = self.uri.startswith(("http://", "https://", "databricks"))
        self.artifacts = (self.folder / "artifacts").as_uri()

    def redacted(self, text: str) -> str:
        """Without the URI's credentials, also where a library quotes them alone."""
        login = self.uri.partition("://")[2].rpartition("@")[0]
        secrets = [login.partition(":")[2] or login, *re.findall(_SECRET_PARAMETER, self.uri)]
        # A parser takes a password with a slash in it for a port and a path, and names those.
        pieces = [piece for secret in secrets for piece in re.split(r"[/?#@]", secret) if len(piece) > 3]
        text = re.sub(r"://[^/\s]*@", "://", text.replace(f"://{login}@", "://"))
        for secret in filter(None, [*secrets, *map(unquote, secrets), *map(quote, secrets), *pieces]):
            text = text.replace(secret, "***")
        return text

    @cached_property
    def lock(self) -> FileLock:
        """Held while writing, so that jobs on one store take turns. It ends with the process that holds it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "lock")

    @cached_property
    def client(self) -> Any:
        os.environ.update(DEFAULTS | dict(os.environ) | QUIET)
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3.connectionpool"):
            logging.getLogger(name).setLevel(os.environ["MLFLOW_LOGGING_LEVEL"].upper())
        if self.uri.startswith(("postgresql", "mysql", "mssql")):
            import sqlalchemy

            # MLflow would go on trying for minutes.
            sqlalchemy.create_engine(self.uri, poolclass=sqlalchemy.NullPool).connect().close()
        with self.lock:
            if self.is_ours and not self.database.exists():
                _create_database(self.database)
            return MlflowClient(self.uri)

    def local_tags(self, *names: str) -> list[tuple[str, ...]]:
        """Two tags of every live run in our own file, read directly: importing MLflow takes seconds."""
        if not self.database.exists():
            return []
        query = """
            SELECT one.value, other.value FROM runs JOIN tags one USING (run_uuid) JOIN tags other USING (run_uuid)
            WHERE lifecycle_stage = 'active' AND one.key = ? AND other.key = ?"""
        with self.lock, closing(sqlite3.connect(self.database)) as database:
            self._follow_move(database)
            return database.execute(query, names).fetchall()

    def _follow_move(self, database: sqlite3.Connection) -> None:
        """MLflow records absolute paths, and has no call to change them when the store is moved or copied."""
        marker = "/artifacts/experiment-"
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            moved = f"? || 'experiment-' || substr({column}, instr({column}, ?) + {len(marker)})"
            values = (f"{self.artifacts}/", marker)
            with database:
                database.execute(
                    f"UPDATE {table} SET {column} = {moved} WHERE instr({column}, ?) AND {column} != {moved}",
                    (*values, marker, *values),
                )

    def artifact_location(self, experiment: str) -> str | None:
        """A server has its own place for files."""
        return None if self.is_server else f"{self.artifacts}/experiment-{digest(experiment)}"


def _create_database(database: Path) -> None:
    """MLflow takes seconds to set up an empty database, so each machine keeps one to copy."""
    import mlflow

    empty = user_cache_path("idiomgrid") / "mlflow" / f"empty-{mlflow.__version__}.db"
    if empty.is_file():
        _copy_whole(empty, database)
        return
    draft = _draft_of(database)
    mlflow.MlflowClient(_sqlite_uri(draft))
    with closing(sqlite3.connect(draft)) as connection, connection:
        # MLflow's own experiment names the working directory, which is no business of other stores.
        connection.execute("UPDATE experiments SET artifact_location = 'mlruns/0'")
    with suppress(OSError):  # A home folder that cannot be written costs only time.
        empty.parent.mkdir(parents=True, exist_ok=True)
        _copy_whole(draft, empty)
    draft.replace(database)


def _copy_whole(source: Path, target: Path) -> None:
    Path(shutil.copyfile(source, _draft_of(target))).replace(target)


def _draft_of(database: Path) -> Path:
    """A database is written under another name, since MLflow cannot open one whose set-up was cut short."""
    return database.with_name(f"draft-{os.urandom(4).hex()}.db")


def _sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix())}"
