"""Times the choice task against lm-eval's Hugging Face back end, on Fig-QA's dev set. The last line is JSON."""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

SHOTS = {"zero_shot": 0, "five_shot": 5}
_TRIAL_CHARACTERS = 8000
_CHILD = """import json, pathlib, sys
from benchmarks.speed import choice
found = getattr(choice, sys.argv[1])(*json.load(sys.stdin))
pathlib.Path(sys.argv[2]).write_text(json.dumps(found))"""


@dataclass(frozen=True)
class Model:
    id: str
    precision: str

    def lm_eval(self, batch_size: int) -> Any:
        """With the same choice of matrix kernels as our workers make."""
        from lm_eval.models.huggingface import HFLM

        from idiomgrid.models.device import DTYPES, default_device
        from idiomgrid.models.kernels import use_fastest_kernels

        use_fastest_kernels()
        return HFLM(self.id, device=str(default_device()), dtype=DTYPES[self.precision], batch_size=batch_size)


def _planned(overrides: dict[str, Any], location: str) -> tuple[Any, Any]:
    """The store, with the data in it, and the step that scores the options."""
    from idiomgrid.pipeline.grid import Grid, find_document
    from idiomgrid.pipeline.plan import Planner
    from idiomgrid.pipeline.preflight import writable_store

    store = writable_store(location)
    [planned] = Planner(store, ask_hub=True).plan(Grid(find_document("fig-qa"), overrides).cells())
    planned.source.import_into(store)
    return store, next(step for step in planned.steps if step.kind == "predict")


def _items(overrides: dict[str, Any], location: str) -> list[dict[str, Any]]:
    """Each prompt as lm-eval writes one, with the shots that our cell draws."""
    from idiomgrid.store.artifacts import Draft
    from idiomgrid.store.steps import Job
    from idiomgrid.tasks.generative.inputs import EvaluatedItems

    store, step = _planned(overrides, location)
    items, found = EvaluatedItems(Job(step, step.settings, store, Draft(Path(location)))), []
    for question in items.records:
        prompt = items.prompts.of(question)
        text = "\n\n".join([*(f"{asked}{answer}" for asked, answer in prompt.shots), *prompt.texts])
        found.append({"id": question.id, "prompt": text, "options": question.options})
    return found


def _timed(work: Any) -> tuple[Any, dict[str, float]]:
    started, cpu = time.perf_counter(), time.process_time()
    return work(), {"scoring_seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}


def ours(overrides: dict[str, Any], location: str) -> dict[str, Any]:
    import pyarrow.parquet as pq
    import torch

    from idiomgrid.builtin.choice.likelihoods import score_options
    from idiomgrid.models.kernels import use_fastest_kernels
    from idiomgrid.store.cost import peak_memory_bytes
    from idiomgrid.store.steps import Job
    from idiomgrid.tasks.generative.predicting import open_model

    use_fastest_kernels()
    store, step = _planned(overrides, location)
    with store.create(step.key, step.recipe) as draft:
        job = Job(step, step.settings, store, draft)
        model = open_model(job)
        _, times = _timed(lambda: score_options(job, model))
    rows = pq.read_table(store.open(step.key) / "predictions.parquet").to_pylist()
    values = {row["id"]: row["log_probability"] for row in rows}
    return times | {
        "values": values,
        "peak_memory_gib": peak_memory_bytes() / 2**30,
        "threads": torch.get_num_threads(),
    }


def _likelihoods(model: Any, items: list[dict[str, Any]]) -> dict[str, list[float]]:
    from lm_eval.api.instance import Instance

    requests = [
        Instance("loglikelihood", {}, (item["prompt"], f" {option}"), index)
        for item in items
        for index, option in enumerate(item["options"])
    ]
    found = iter(model.loglikelihood(requests, disable_tqdm=True))
    return {item["id"]: [next(found)[0] for _ in item["options"]] for item in items}


def theirs(model: dict[str, str], items: list[dict[str, Any]], batch_size: int) -> dict[str, Any]:
    import torch

    from idiomgrid.store.cost import peak_memory_bytes

    loaded = Model(**model).lm_eval(batch_size)
    values, times = _timed(lambda: _likelihoods(loaded, items))
    return times | {
        "values": values,
        "peak_memory_gib": peak_memory_bytes() / 2**30,
        "threads": torch.get_num_threads(),
    }


def best_batch_sizes(model: dict[str, str], workloads: dict[str, list[dict[str, Any]]]) -> dict[str, int]:
    """For each workload, doubles lm-eval's batch on a part of it, until that has twice been no faster."""
    loaded, best = Model(**model).lm_eval(1), {}
    scale = 64 if loaded.device.type == "cuda" else 1
    for name, items in workloads.items():
        characters = median(len(item["prompt"]) + len(item["options"][0]) for item in items)
        part = items[: max(4, int(scale * _TRIAL_CHARACTERS / characters / 2))]
        _likelihoods(loaded, part[:2])
        # Smaller batches than of about 500 characters leave any processor idle.
        size, seconds = 2 ** int(500 * scale / characters).bit_length() // 2 or 1, {}
        while not seconds or size <= min(2 * len(part), 4 * min(seconds, key=seconds.__getitem__)):
            loaded.batch_size_per_gpu = size
            seconds[size] = _timed(lambda part=part: _likelihoods(loaded, part))[1]["scoring_seconds"]
            size *= 2
        best[name] = min(seconds, key=seconds.__getitem__)
    return best


def _run(what: str, command: list[str], given: object = None) -> float:
    from idiomgrid.cluster.connection import HUGE_PAGES

    print(f"{time.strftime('%X')} {what}", file=sys.stderr, flush=True)
    started = time.perf_counter()
    child = subprocess.run(
        command, input=json.dumps(given), capture_output=True, text=True, env=os.environ | HUGE_PAGES
    )
    if child.returncode:
        sys.exit(f"{what} failed:\n{child.stderr[-4000:]}")
    return time.perf_counter() - started


def _alone(work: str, scratch: Path, *arguments: object) -> tuple[Any, float]:
    """A new process, so that imports and peak memory count for their own side."""
    seconds = _run(work, [sys.executable, "-c", _CHILD, work, str(scratch / "result.json")], arguments)
    return json.loads((scratch / "result.json").read_bytes()), seconds


def _choice(values: list[float]) -> int:
    return values.index(max(values))


def compare(args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    model = asdict(Model(args.model, args.precision))
    shared = {"models": [args.model], "precision": args.precision, "scoring.baselines": "none"}
    shared |= {"data.path": str(args.data.absolute())} if args.data else {}
    limits = {"zero_shot": args.items, "five_shot": args.five_shot_items}
    settings = {name: shared | {"shots": shots, "data.limit": limits[name]} for name, shots in SHOTS.items()}
    items = {name: _items(settings[name], str(scratch / "items")) for name in SHOTS}
    sizes = (
        dict.fromkeys(SHOTS, args.batch_size)
        if args.batch_size
        else _alone("best_batch_sizes", scratch, model, items)[0]
    )
    figures: dict[str, Any] = {"model": args.model, "precision": args.precision, "lm_eval": version("lm-eval")}
    agree, gaps = [], []
    for name in SHOTS:
        runs: dict[str, list[dict[str, Any]]] = {"": [], "lm_eval_": []}
        for turn in range(args.rounds):
            sides = [
                ("", "ours", settings[name], str(scratch / f"{name}-{turn}")),
                ("lm_eval_", "theirs", model, items[name], sizes[name]),
            ]
            for side, work, *arguments in sides[:: -1 if turn % 2 else 1]:
                found, seconds = _alone(work, scratch, *arguments)
                runs[side].append(found | {"process_seconds": seconds})
        own, other = runs[""][0], runs["lm_eval_"][0]
        if own["threads"] != other["threads"]:
            sys.exit(f"the sides ran on {own['threads']} and {other['threads']} threads")
        for id_, values in other["values"].items():
            agree.append(_choice(values) == _choice(own["values"][id_]))
            gaps += [abs(left - right) for left, right in zip(values, own["values"][id_], strict=True)]
        figures |= {
            "threads": own["threads"],
            f"{name}_items": len(items[name]),
            f"lm_eval_{name}_batch_size": sizes[name],
        }
        for key in ("scoring_seconds", "cpu_seconds", "process_seconds", "peak_memory_gib"):
            figures |= {f"{side}{name}_{key}": median(run[key] for run in runs[side]) for side in runs}
        for ratio, key in {"ratio": "scoring", "cpu_ratio": "cpu", "process_ratio": "process"}.items():
            figures[f"{name}_{ratio}"] = figures[f"lm_eval_{name}_{key}_seconds"] / figures[f"{name}_{key}_seconds"]
    if not args.no_command:
        changes = [f"--set={key}={json.dumps(value)}" for key, value in settings["zero_shot"].items()]
        command = [sys.executable, "-m", "idiomgrid", "run", "fig-qa", *changes, "--out", str(scratch / "command")]
        figures["zero_shot_command_seconds"] = _run("idiomgrid run", command)
    return figures | {"agreement": sum(agree) / len(agree), "largest_gap": max(gaps)}


def main() -> None:
    from idiomgrid.errors import InputError

    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.choice", description=__doc__)
    at_hand = Path(os.environ["IDIOMGRID_TEST_DATA"], "suite") if os.environ.get("IDIOMGRID_TEST_DATA") else None
    parser.add_argument("--data", type=Path, default=at_hand, help="Fig-QA's folder; without it, it is downloaded")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="(%(default)s)")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--items", type=int, default=400, help="at zero shots (%(default)s)")
    parser.add_argument("--five-shot-items", type=int, default=60, help="(%(default)s)")
    parser.add_argument("--rounds", type=int, default=2, help="runs of each side, in alternating order (%(default)s)")
    parser.add_argument("--batch-size", type=int, help="lm-eval's; by default its best is searched for")
    parser.add_argument("--no-command", action="store_true", help="do not also time `idiomgrid run`, which starts Ray")
    parser.add_argument("--json", action="store_true", help="print the last line only")
    args = parser.parse_args()
    if min(args.items, args.five_shot_items, args.rounds) < 1:
        parser.error("--items, --five-shot-items and --rounds must be at least 1")
    try:
        version("lm-eval")
        with TemporaryDirectory(prefix="idiomgrid-speed-") as scratch:
            figures = compare(args, Path(scratch))
    except PackageNotFoundError:
        parser.error("lm-eval is not installed, as idiomgrid does not depend on it; see docs/speed.md")
    except InputError as error:
        parser.error(str(error))
    if not args.json:
        for name, value in figures.items():
            print(f"{name:40} {value:10.4g}" if isinstance(value, float) else f"{name:40} {value!s:>10}")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
