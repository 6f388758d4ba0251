"""What goes into a paper: tables to `\\input`, figures, a methods paragraph and the references that it cites."""

import re
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata, resources

from idiomgrid.report.document import Report
from idiomgrid.report.identity import made_with
from idiomgrid.report.latex import as_fragment, escaped, slug
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.tables import Table
from idiomgrid.scoring.base import Description
from idiomgrid.scoring.significance import ALPHA

FIGURE_KINDS = ("pdf", "png")


def labelled(tables: Sequence[Table], label: str) -> dict[str, tuple[str, Table]]:
    """Each table by a name of its own, with its label. The first gets the label as it is."""
    found: dict[str, tuple[str, Table]] = {}
    for table in tables:
        names = (
            slug(table.name).replace(":", "-") + f"-{number}" * (number > 1) for number in range(1, len(tables) + 1)
        )
        name = next(name for name in names if name not in found)
        found[name] = (f"{label}-{name}" if found else label, table)
    return found


def paper_files(report: Report, label: str) -> Iterator[tuple[str, bytes]]:
    from idiomgrid.report.plots import interval_plot, loss_plots

    for name, entry in labelled(report.tables(), label).items():
        yield f"{name}.tex", as_fragment([entry]).encode()
    cited: dict[str, str] = {}
    paragraphs = [_methods(board, cited) for board in report.boards]
    yield "methods.tex", ("\n\n".join(paragraphs) + "\n").encode()
    yield "references.bib", "".join(f"{bibtex}\n\n" for bibtex in cited.values()).encode()
    for number, board in enumerate(report.boards, 1):
        suffix = f"-{number}" * (number > 1)
        for kind in FIGURE_KINDS:
            yield f"intervals{suffix}.{kind}", interval_plot(board, board.headline, kind)
            for place, (model, name, plot) in enumerate(loss_plots(board, kind)):
                yield f"{slug(name)}{suffix}-{slug(model).replace(':', '-') or place}.{kind}", plot


def _methods(board: Board, cited: dict[str, str]) -> str:
    def cite(entries: Sequence[str]) -> str:
        by_key = {entry.partition("{")[2].partition(",")[0].strip(): entry.strip() for entry in entries}
        cited.update(by_key)
        return rf"~\cite{{{','.join(by_key)}}}" if entries else ""

    record = board.newest.record
    parts = [part for name in board.benchmarks for part in name.split("/")]
    names = {record.task, *parts, *(part.rpartition("-")[0] for part in parts)}  # `mabl-hi` is of `mabl`.
    data = sorted({row.record.data_hash[:8] for row in board.rows})
    sentences = [
        f"We evaluate on {escaped(', '.join(board.benchmarks))}"
        f"{cite(_known(names.__contains__))} (data {', '.join(data)}) "
        f"with idiomgrid {escaped(metadata.version('idiomgrid'))}: {escaped(board.newest.data)}.",
        escaped(record.data.our_protocol or "") if record.data else "",
        f"Models and revisions: {'; '.join(map(_code, _weights(board)))}." if _weights(board) else "",
    ]
    rows = []
    for row in board.rows:
        method = cite(_known((row.record.method or row.record.variant).__eq__))
        seeds = (
            f"seed{'s' * (len(row.seeds) > 1)} {', '.join(map(str, row.seeds))}" if row.seeded else "no seed changes it"
        )
        rows.append(f"{_code(board.label(row))}{method} ({escaped('; '.join([seeds, *row.settings, *row.warnings]))})")
    sentences.append(f"We compare {', '.join(rows)}.")
    scores = [
        f"{escaped(metric.label)}{cite(_sources(key, metric))} ({_code(board.signatures[key])})"
        for key, metric in board.metrics.items()
    ]
    sentences += [
        f"The metrics, with their signatures, are {', '.join(scores)}.",
        rf"Scores are means over seeds, with 95\% intervals over the {board.groups:,} independent items or groups of "
        "items: Gaffke's for bounded scores, which for proportions is Clopper and Pearson's, and else Student's.",
        "One system is called better than another if a two-sided paired permutation test, with Holm's correction, "
        f"gives $p<{ALPHA}$ and, where there are several seeds, so does Welch's test over them.",
    ]
    if any(score.floor for row in board.rows for score in row.scores.values()):
        sentences.append(
            "A metric's floor is the best score of a baseline that ignores the input, and a score is above it only if "
            "its interval and the same paired test, uncorrected, both show that."
        )
    return "{\\sloppy\n" + "\n".join(filter(None, sentences)) + "\\par}"


def _weights(board: Board) -> list[str]:
    """Each pretrained model that made predictions, as `id@revision`. A folder goes by its name alone."""
    found = []
    for row in board.rows:
        settings = repr(made_with(row.record))
        for name, revision in row.record.revisions.items():
            if revision and revision in settings:
                found.append(f"{name.rpartition('/')[2] if name.startswith('/') else name}@{revision[:12]}")
    return list(dict.fromkeys(found))


def _sources(key: str, metric: Description) -> list[str]:
    """A metric's citation is BibTeX, or names works that we have an entry for, or is kept as a note."""
    if not metric.citation or metric.citation.lstrip().startswith("@"):
        return list(filter(None, [metric.citation]))
    words = set(re.findall(r"\w+", metric.citation))
    known = _known(lambda keyword: " " in keyword and set(keyword.split()) <= words)
    return known or [f"@misc{{{slug(key)},\n  note = {{{escaped(metric.citation)}}}\n}}"]


def _known(wanted: Callable[[str], bool]) -> list[str]:
    """Our BibTeX entries that have such a keyword."""
    text = resources.files(__package__).joinpath("references.bib").read_text(encoding="utf-8")
    entries = re.findall(r"(^@.*?keywords = \{(.*?)\}.*?^\})", text, re.DOTALL | re.MULTILINE)
    return [entry for entry, keywords in entries if any(map(wanted, keywords.split("; ")))]


def _code(text: str) -> str:
    """In typewriter type, with leave to break after each separator."""
    return r"\texttt{" + r"\allowbreak{}".join(map(escaped, re.split(r"(?<=[|/@:,])", text))) + "}"
