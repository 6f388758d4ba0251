import io
import sys

from idiomgrid.cli import watching
from idiomgrid.cli.watching import Watcher
from idiomgrid.store import progress
from idiomgrid.store.artifacts import Store
from idiomgrid.store.progress import Progress, Status

STATUS = Status(done=30, total=120, unit="pictures", seconds_left=90)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_log_names_every_running_step_now_and_then_and_not_what_a_killed_run_left(tmp_path, capsys, monkeypatch):
    now, store = [0.0], Store(tmp_path)
    monkeypatch.setattr(progress, "REPORT_SECONDS", 0)
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    Progress(store, "stale", 5, "answers").advance()
    watcher = Watcher([], {"stale": "predictions", "live": "features", "mute": "likelihoods"}, store, tracker=None)
    watcher.activity = lambda: (["live", "mute"], ["waiting for a node"])
    live = Progress(store, "live", 120, "pictures")
    for now[0] in (10.0, 20.0, 30.0, 40.0):
        live.advance(30)
        watcher._look()
    assert [line.strip() for line in capsys.readouterr().err.splitlines()] == [
        "features: 90/120 pictures, 0:00:10 left",
        "likelihoods: running for 0:00:20",
        "waiting for a node",
    ]
    now[0] = 130.0
    watcher._look()
    assert "features: 120/120 pictures, no news for 0:01:30\n" in capsys.readouterr().err
    assert watching.PRINT_SECONDS + watching.POLL_SECONDS <= 30


def test_a_terminal_gets_a_bar_and_a_label_is_no_markup(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    watcher = Watcher([], {"key": "[/bold] features"}, Store(tmp_path), tracker=None)
    with watcher.watching():
        watcher._show({"key": STATUS}, ["[/bold] waiting"])
    assert "━" in terminal.getvalue()
    assert "[/bold] features" in terminal.getvalue()
    assert "30/120 pictures, 0:01:30 left" in terminal.getvalue()
    assert sys.stderr is terminal
