"""`idiomgrid validity`"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from idiomgrid.cli import options
from idiomgrid.spec.benchmark import Benchmark


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("validity", help="test the metrics on answers of known worth")
    parser.add_argument("--benchmark", help="take the plug-ins, metrics and judges from this benchmark")
    parser.add_argument("--json", action="store_true")
    options.add_data(parser)
    options.add_set(parser)
    options.add_store(parser)
    parser.set_defaults(handler=validity, task=Benchmark.model_fields["task"].default)


def validity(args: argparse.Namespace) -> int:
    from idiomgrid.cli.session import Session
    from idiomgrid.engine.scoring.stored import read_summary
    from idiomgrid.pipeline.preflight import writable_store
    from idiomgrid.pipeline.validity import DATA, plan_validity

    # The baselines would only repeat some kinds of answer.
    defaults = [("name", "validity"), ("scoring.baselines", "none")]
    if not args.data:
        defaults += [("data", "{}"), ("data.path", json.dumps(str(DATA))), ("evaluation", "{}")]
    args.set[:0] = defaults
    grid, store = options.task_grid(args), writable_store(args.out)
    with TemporaryDirectory() as folder:
        session = Session(plan_validity(grid, store, Path(folder)), store)
        status = session.complete()
        if status:
            return status

    summaries = {planned.cell.model.name: read_summary(store, planned.score.key) for planned in session.cells}
    gold = summaries["gold"]
    for key, reason in gold.omitted.items():
        options.note(f"{key} is left out: {reason}")
    for key, reason in gold.cautions.items():
        options.note(f"warning: {key} should not be believed here: {reason}")
    table = {key: {kind: summary.scores.get(key) for kind, summary in summaries.items()} for key in gold.scores}
    if args.json:
        print(json.dumps(table))
        return 0
    rows = [["metric", *summaries]]
    for key, scores in table.items():
        decimals = gold.descriptions[key].decimals
        rows.append([key, *("–" if score is None else f"{score:.{decimals}f}" for score in scores.values())])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")
    return 0
