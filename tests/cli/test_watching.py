import io
import sys

from idiomgrid.cli.watching import Watcher
from idiomgrid.store import progress
from idiomgrid.store.artifacts import Store
from idiomgrid.store.progress import Progress, Status

STATUS = Status(done=30, total=120, unit="pictures", seconds_left=90)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_log_gets_a_line_now_and_then_and_none_for_what_a_killed_run_left(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "REPORT_SECONDS", 0)
    store = Store(tmp_path)
    Progress(store, "stale", 5, "answers").advance()
    watcher = Watcher([], {"stale": "predictions", "live": "picture features"}, store, tracker=None)
    live = Progress(store, "live", 120, "pictures")
    for _ in range(3):
        live.advance(30)
        watcher._look()
    assert capsys.readouterr().err.split() == ["picture", "features:", "30/120", "pictures,", "0:00:00", "left"]


def test_a_terminal_gets_a_bar_and_a_label_is_no_markup(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    watcher = Watcher([], {"key": "[/bold] features"}, Store(tmp_path), tracker=None)
    with watcher.watching():
        watcher._show({"key": STATUS})
    assert "━" in terminal.getvalue()
    assert "[/bold] features" in terminal.getvalue()
    assert "30/120 pictures, 0:01:30 left" in terminal.getvalue()
    assert sys.stderr is terminal
