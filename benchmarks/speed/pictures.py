"""Times `idiomgrid run` against a batched transformers loop, on lettered picture questions in every rotation.

lmms-eval 0.7.3 cannot run SmolVLM under transformers 5. The last line is JSON.
"""

import argparse
import json
import sys
from pathlib import Path
from string import ascii_uppercase
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.commands import add_data, agreement, idiomgrid_run, print_figures, race
from benchmarks.speed.questions import best, predict_job, stored_answers
from idiomgrid.api.inquiry import Items
from idiomgrid.api.tasks.inputs import EvaluatedItems
from idiomgrid.errors import InputError


def compare(args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    settings = {"models": [args.model], "precision": args.precision, "data.limit": args.items, "conditions": {}}
    settings |= {"data.path": str(args.data)} if args.data else {}
    settings |= {} if args.floors else {"scoring.baselines": "none"}
    job = predict_job("columbus", settings, scratch / "items")
    evaluated, inquiry, rows = EvaluatedItems(job), job.settings.inquiry, []
    items = Items(evaluated.records, [], evaluated.prompts, job.settings.protocol)
    for question in items.records:
        for order in inquiry.orders(question, items):
            prompt = inquiry.prompt(question, order, items)
            rows.append({"picture": str(prompt.pictures[0]), "text": prompt.texts[0]})
    letters = ascii_uppercase[: len(items.records[0].options)]
    asked = {"model": args.model, "precision": args.precision, "batch_size": args.batch_size, "letters": letters}
    (scratch / "job.json").write_text(json.dumps(asked | {"rows": rows}))

    def loop(out: Path) -> list[object]:
        return [sys.executable, "-m", "benchmarks.speed.plain_loop", scratch / "job.json", out]

    figures = race(idiomgrid_run("columbus", settings), loop, "transformers", args.rounds, scratch)

    answers = stored_answers(scratch / "idiomgrid-0")
    trials = [trial for question in items.records for trial in answers[question.id]["trials"]]
    own = [ascii_uppercase[trial["order"].index(best(trial["log_probability"]))] for trial in trials]
    other = json.loads((scratch / "transformers-0").read_bytes())
    return figures | {
        "model": args.model,
        "precision": args.precision,
        "items": len(items.records),
        "floors": args.floors,
        "agreement": agreement(own, other, args.precision),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.pictures", description=__doc__)
    add_data(parser)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="a SmolVLM (%(default)s)")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--items", type=int, default=100, help="(%(default)s)")
    parser.add_argument("--rounds", type=int, default=2, help="runs of each side, in alternating order (%(default)s)")
    parser.add_argument("--batch-size", type=int, default=4, help="the loop's (%(default)s)")
    parser.add_argument("--floors", action="store_true", help="ours also asks without the picture and the question")
    args = parser.parse_args()
    if min(args.items, args.rounds, args.batch_size) < 1:
        parser.error("--items, --rounds and --batch-size must be at least 1")
    try:
        with TemporaryDirectory(prefix="idiomgrid-speed-") as scratch:
            print_figures(compare(args, Path(scratch)))
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
