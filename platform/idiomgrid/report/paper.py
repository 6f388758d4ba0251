"""What goes into a paper: one table, one figure, one paragraph of methods, its references, and an appendix."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from idiomgrid.engine.scoring.significance import ALPHA
from idiomgrid.errors import InputError
from idiomgrid.report import latex
from idiomgrid.report.board import Board
from idiomgrid.report.by_part import board_by_part, overview_by_part, part_groups
from idiomgrid.report.citations import References
from idiomgrid.report.document import Report
from idiomgrid.report.editions import editions_of, line_ups
from idiomgrid.report.findings import floor_meaning
from idiomgrid.report.identity import grouped
from idiomgrid.report.latex import escaped
from idiomgrid.report.naming import sample, set_name, slug
from idiomgrid.report.notes import mark_notes
from idiomgrid.report.overview_tables import mean_comparison_table, overview_tables
from idiomgrid.report.sensitivity import sensitivity_note
from idiomgrid.report.tables import Entry, Table, score_table
from idiomgrid.report.unfinished import unfinished_notice

FIGURE_KINDS = ("pdf", "png")


def paper_files(report: Report, label: str) -> Iterator[tuple[str, bytes]]:
    from idiomgrid.report.plots import loss_plots

    main, draw = _main_table_and_plot(report)
    yield "main.tex", latex.as_fragment(main, label, unfinished_notice(report.unfinished)).encode()
    references = References()
    yield "methods.tex", _methods(report, references).encode()
    yield "references.bib", references.bibtex.encode()
    appendix = {name: [*report.board_tables(one), _signatures(one)] for one, name in report.slugs.items()}
    overviews = [table for one in report.overviews for table in (*overview_tables(one), mean_comparison_table(one))]
    appendix = (
        {"overview": list(filter(None, overviews))} | appendix | {"published": [one.table for one in report.published]}
    )
    appendix["power"] = report.power_tables
    parts = {name: latex.labelled_floats(tables, f"{label}-{name}") for name, tables in appendix.items() if tables}
    for name, floats in {
        **{f"appendix/{name}": parts[name] for name in parts},
        "appendix": list(chain(*parts.values())),
    }.items():
        yield f"{name}.tex", (latex.NEEDS + latex.with_page_breaks(floats)).encode()
    for kind in FIGURE_KINDS:
        yield f"overview.{kind}", draw(kind)
    for board, name in report.slugs.items():
        for model, loss, plot in loss_plots(board, "pdf"):
            yield f"appendix/{name}-{loss}-{slug(model)}.pdf", plot


def _main_table_and_plot(report: Report) -> tuple[list[Table], Callable[[str], bytes]]:
    """Of the largest overview, or else of one board. With `--by`, of the models on each part of that."""
    from idiomgrid.report import plots

    overview = max((one for one in report.overviews if not one.line_up), key=lambda one: len(one.sets), default=None)
    board = main_board(report.boards)
    if not report.by:
        if overview:
            return overview_tables(overview, brief=True), partial(plots.overview_plot, overview)
        return [_main_table(board)], partial(plots.interval_plot, board)
    by = report.by[0]
    groups = part_groups(overview, by) if overview else []
    sets = {one.benchmark for group in groups for one in group.sets}
    if overview and len(sets) > 1:
        return [overview_by_part(overview, groups, by)], partial(plots.groups_plot, overview, groups)
    having = [one for one in report.boards if one.parts(by)]
    if not having:
        raise InputError(f"--by {by}: no scored item has a value there")
    board = main_board(having)
    return [board_by_part(board, by)], partial(plots.parts_plot, board, by)


def main_board(boards: Sequence[Board]) -> Board:
    """Of the first benchmark, the board with its fullest test items and the most rows, and never a sample of them."""
    benchmarks = editions_of(boards[0].benchmarks[:1], boards)
    return line_ups(benchmarks)[0].editions[0].board if benchmarks else boards[0]


def _main_table(board: Board) -> Table:
    """The headline, and as many more metrics as fit across the page. The appendix has the rest."""
    table = score_table(board.showing(board.keys))
    first = table.parts(latex.width, latex.PAGE)[0]
    marks = mark_notes(entry.text for row in first.rows for entry in row[first.names :])
    return replace(first, notes=["Brackets hold 95% intervals over items.", *marks, *sensitivity_note(board)])


def _signatures(board: Board) -> Table:
    rows = [
        [Entry(board.metrics[key].label), Entry(text.replace("|", " | "))] for key, text in board.signatures.items()
    ]
    return Table("Signatures of the metrics", ["Metric", "Signature"], rows, 2, name="signatures")


def _methods(report: Report, references: References) -> str:
    rows = [row for board in report.boards for row in board.rows]
    boards = [same[0] for same in grouped(report.boards, lambda board: board.newest.items_key)]
    sets = grouped(boards, _kind_of_set)
    recorded = (row.record.origin.versions.get("idiomgrid") for row in rows if row.record.origin)
    program = f"idiomgrid {_joined(filter(None, recorded))}".strip()
    weights = [
        f"{name.rpartition('/')[2] if name.startswith('/') else name}@{revision[:12]}"
        for row in rows
        for name, revision in row.results[0].revisions.items()
    ]
    variants = []
    for row in rows:
        seeds = [f"seed{'s' * (len(row.seeds) > 1)} {', '.join(map(str, row.seeds))}"] * row.seeded
        cited = references.of_method(row.record)
        details = escaped("; ".join([*seeds, *(text for text in row.settings if len(boards) == 1 or "=" not in text)]))
        variants.append(
            _code(row.variant if len(boards) == 1 else row.record.variant) + cited + f" ({details})" * bool(details)
        )
    metrics = [
        escaped(metric.label) + references.of_metric(key, metric)
        for board in report.boards
        for key, metric in board.metrics.items()
        if key == board.headline or not report.overviews
    ]
    leaks = [
        f"{count:,} items of {escaped(set_name(board.newest.record))}"
        for board in boards
        if (count := max(row.record.data.near_duplicates if row.record.data else 0 for row in board.rows))
    ]
    protocols = {data.title: data.our_protocol for row in rows if (data := row.record.data) and data.our_protocol}
    floor = floor_meaning(metric for board in boards for metric in board.metrics.values())
    sentences = [
        f"We evaluate with {escaped(program)} on {_joined(_set(same, references) for same in sets)}.",
        *(
            escaped(f"Our protocol{f' for {title}' * bool(title)}: {text.rstrip('.')}.")
            for title, text in protocols.items()
        ),
        f"For trained rows, {_joined(leaks)} have a near-duplicate in the training data." * bool(leaks),
        f"The models, with their revisions, are {_joined(map(_code, weights))}." * bool(weights),
        f"We run {_joined(variants)}, and report {_joined(metrics)}.",
        r"Scores are means over seeds, with 95\% intervals over independent groups of items: Gaffke's for bounded "
        "scores, which for proportions is Clopper and Pearson's, and otherwise Student's.",
        escaped(f"A floor is {floor}.") * any(board.baselines for board in boards),
        "A group's mean weighs its sets equally, each scaled from its floor to 1, and combines their intervals by Zou "
        "and Donner's method." * bool(report.overviews),
        "A system is called better than a floor or another system only if the interval and a two-sided paired "
        f"permutation test agree ($p<{ALPHA}$; between systems with Holm's correction, and with Welch's test over "
        "seeds where there are several). An interval that would exclude the floor, or zero, against that test is "
        "widened to reach it.",
        "A system's scores on two parts of a set are compared by Welch's test over groups of items, with Agresti and "
        "Caffo's adjustment and Holm's correction." * bool(report.by),
    ]
    return "{\\sloppy\n" + "\n".join(filter(None, sentences)) + "\\par}\n"


def _kind_of_set(board: Board) -> object:
    """Shared by the parts of one set, such as its languages, that one phrase can describe."""
    data = board.newest.record.data
    return (data.title, data.split, data.split_is_ours, data.folds, data.our_protocol) if data and data.title else board


def _set(parts: Sequence[Board], references: References) -> str:
    record, data = parts[0].newest.record, parts[0].newest.record.data
    cited = references.of_set(record)
    details = [data.makers] if data and data.makers and not cited else []
    details.append(sample([(board.newest.record, board.items) for board in parts], parts[0].newest.summary.split))
    details += [f"in {len(parts)} parts"] * (len(parts) > 1)
    name = data.title if data and data.title and len(parts) > 1 else set_name(record)
    return f"{escaped(name)}{cited} ({escaped('; '.join(details))})"


def _joined(texts: Iterable[str]) -> str:
    *first, last = list(dict.fromkeys(texts)) or [""]
    return " and ".join(filter(None, [", ".join(first), last]))


def _code(text: str) -> str:
    """In typewriter type, with leave to break after each separator."""
    return r"\texttt{" + r"\allowbreak{}".join(map(escaped, re.split(r"(?<=[-|/@:,])", text))) + "}"
