"""What goes into a paper: tables to `\\input`, figures, a methods paragraph and the references that it cites."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata, resources

from idiomgrid.report.document import Report
from idiomgrid.report.identity import as_text, identify
from idiomgrid.report.latex import as_fragment, escaped, slug
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.tables import Table
from idiomgrid.scoring.base import Description
from idiomgrid.scoring.significance import ALPHA

FIGURE_KINDS = ("pdf", "png")


@dataclass(frozen=True)
class Reference:
    key: str
    bibtex: str

    @classmethod
    def of(cls, bibtex: str) -> "Reference":
        return cls(bibtex.partition("{")[2].partition(",")[0].strip(), bibtex.strip())

    @property
    def keywords(self) -> set[str]:
        found = re.search(r"keywords = \{(.*?)\}", self.bibtex)
        return set(found[1].split("; ")) if found else set()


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
    cited: dict[str, Reference] = {}
    paragraphs = [_methods(board, cited) for board in report.boards]
    yield "methods.tex", ("\n\n".join(paragraphs) + "\n").encode()
    yield "references.bib", "".join(f"{reference.bibtex}\n\n" for reference in cited.values()).encode()
    for number, board in enumerate(report.boards, 1):
        suffix = f"-{number}" * (number > 1)
        for kind in FIGURE_KINDS:
            yield f"intervals{suffix}.{kind}", interval_plot(board, board.headline, kind)
            for place, (model, name, plot) in enumerate(loss_plots(board, kind)):
                yield f"{slug(name)}{suffix}-{slug(model).replace(':', '-') or place}.{kind}", plot


def _methods(board: Board, cited: dict[str, Reference]) -> str:
    def cite(references: Sequence[Reference]) -> str:
        cited.update({reference.key: reference for reference in references})
        return rf"~\cite{{{','.join(reference.key for reference in references)}}}" if references else ""

    record, summary = board.rows[0].record, board.rows[0].summary
    parts = [part for name in board.benchmarks for part in name.split("/")]
    names = {record.task, *parts, *(part.rpartition("-")[0] for part in parts)}  # `mabl-hi` is of `mabl`.
    data = sorted({row.record.data_hash[:8] for row in board.rows})
    sentences = [
        f"We evaluate on {board.items:,} {escaped(summary.split)} items of {escaped(', '.join(board.benchmarks))}"
        f"{cite([entry for entry in _known() if entry.keywords & names])} (data {', '.join(data)}) "
        f"with idiomgrid {escaped(metadata.version('idiomgrid'))}.",
        f"Models and revisions: {'; '.join(map(_code, _weights(board)))}." if _weights(board) else "",
    ]
    rows = []
    for row in board.rows:
        method = cite([entry for entry in _known() if (row.record.method or row.record.variant) in entry.keywords])
        seeds = (
            f"seed{'s' * (len(row.seeds) > 1)} {', '.join(map(str, row.seeds))}" if row.seeded else "no seed changes it"
        )
        settings = as_text({name: value for name, value in row.differences.items() if name not in row.telling})
        rows.append(f"{_code(board.label(row))}{method} ({escaped('; '.join([seeds, *settings]))})")
    sentences.append(f"We compare {', '.join(rows)}.")
    scores = [
        f"{escaped(metric.label)}{cite(_sources(key, metric))} ({_code(board.signatures[key])})"
        for key, metric in board.metrics.items()
    ]
    sentences += [
        f"The metrics, with their signatures, are {', '.join(scores)}.",
        rf"Scores are means over seeds, with 95\% intervals over the {board.groups:,} independent items or groups of "
        "items: by the bootstrap, or for proportions by Clopper and Pearson's method at the effective sample size.",
        "One system is called better than another if a two-sided paired permutation test, with Holm's correction, "
        f"gives $p<{ALPHA}$ and, where there are several seeds, so does Welch's test over them.",
    ]
    if any(score.floor for row in board.rows for score in row.scores.values()):
        sentences.append(
            "A metric's floor is the best score of a baseline that ignores the input, and a score is above it only if "
            "the same paired test, uncorrected, shows that."
        )
    return "{\\sloppy\n" + "\n".join(filter(None, sentences)) + "\\par}"


def _weights(board: Board) -> list[str]:
    """Each pretrained model that made predictions, as `id@revision`. A folder goes by its name alone."""
    found = []
    for row in board.rows:
        settings = repr(identify(row.results[0]).made_with)
        for name, revision in row.record.revisions.items():
            if revision and revision in settings:
                found.append(f"{name.rpartition('/')[2] if name.startswith('/') else name}@{revision[:12]}")
    return list(dict.fromkeys(found))


def _sources(key: str, metric: Description) -> list[Reference]:
    """A metric's citation is BibTeX, or names works that we have an entry for, or is kept as a note."""
    if not metric.citation:
        return []
    if metric.citation.lstrip().startswith("@"):
        return [Reference.of(metric.citation)]
    words = set(re.findall(r"\w+", metric.citation))
    known = [entry for entry in _known() if any(" " in name and set(name.split()) <= words for name in entry.keywords)]
    return known or [Reference.of(f"@misc{{{slug(key)},\n  note = {{{escaped(metric.citation)}}}\n}}")]


def _known() -> list[Reference]:
    text = resources.files(__package__).joinpath("references.bib").read_text(encoding="utf-8")
    return [Reference.of(entry) for entry in re.findall(r"^@.*?^\}", text, re.DOTALL | re.MULTILINE)]


def _code(text: str) -> str:
    """In typewriter type, with leave to break after each separator."""
    return r"\texttt{" + r"\allowbreak{}".join(map(escaped, re.split(r"(?<=[|/@:,])", text))) + "}"
