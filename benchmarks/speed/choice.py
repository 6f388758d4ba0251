"""Times the choice task against lm-eval's Hugging Face back end, on Fig-QA's dev set. The last line is JSON."""

import argparse
import json
import sys
import time
from dataclasses import asdict, dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.commands import (
    add_data,
    agreement,
    idiomgrid_run,
    print_figures,
    race,
    timed,
)
from benchmarks.speed.questions import best, predict_job, stored_answers
from idiomgrid.pipeline.hardware import local_gpu

_LM_EVAL = """from idiomgrid.compute.kernels import use_fastest_kernels
from lm_eval.__main__ import cli_evaluate
use_fastest_kernels()
cli_evaluate()"""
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

        from idiomgrid.compute.device import DTYPES, default_device
        from idiomgrid.compute.kernels import use_fastest_kernels

        use_fastest_kernels()
        return HFLM(self.id, device=str(default_device()), dtype=DTYPES[self.precision], batch_size=batch_size)


def _items(overrides: dict[str, Any], location: Path) -> list[dict[str, Any]]:
    """Each prompt as lm-eval writes one, with the shots that our cell draws."""
    from idiomgrid.api.tasks.inputs import EvaluatedItems

    items, found = EvaluatedItems(predict_job("fig-qa", overrides, location)), []
    for question in items.records:
        prompt = items.prompts.of(question)
        text = "\n\n".join([*(f"{asked}{answer}" for asked, answer in prompt.shots), *prompt.texts])
        found.append({"id": question.id, "prompt": text, "options": question.options, "answer": question.answer})
    return found


def _timed(work: Any) -> tuple[Any, dict[str, float]]:
    started, cpu = time.perf_counter(), time.process_time()
    return work(), {"scoring_seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}


def ours(overrides: dict[str, Any], location: str) -> dict[str, Any]:
    import torch

    from idiomgrid.compute.kernels import use_fastest_kernels
    from idiomgrid.engine.asking import ask
    from idiomgrid.engine.runner import Runner
    from idiomgrid.store.cost import peak_memory_bytes

    use_fastest_kernels()
    job = predict_job("fig-qa", overrides, Path(location))
    with job.store.create(job.step.key, job.step.recipe) as draft, Runner() as runner:
        runner.begin(job)
        _, times = _timed(lambda: ask(replace(job, output=draft, service=runner)))
    values = {id_: row["log_probability"] for id_, row in stored_answers(Path(location), job.step.key).items()}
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
    loaded, sizes = Model(**model).lm_eval(1), {}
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
        sizes[name] = min(seconds, key=seconds.__getitem__)
    return sizes


def _alone(work: str, scratch: Path, *arguments: object) -> tuple[Any, float]:
    """A new process, so that imports and peak memory count for their own side."""
    cost = timed(work, [sys.executable, "-c", _CHILD, work, scratch / "result.json"], json.dumps(arguments))
    return json.loads((scratch / "result.json").read_bytes()), cost.seconds


def whole_commands(
    args: argparse.Namespace, settings: dict[str, Any], batch_size: int, scratch: Path
) -> dict[str, Any]:
    """All of the dev set. Ours also computes its floors, intervals and page, and publishes to MLflow."""
    items, tasks = _items(settings, scratch / "items"), scratch / "tasks"
    tasks.mkdir()
    (tasks / "items.json").write_text(json.dumps(items))
    task = {
        "task": "figures",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tasks / "items.json")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "prompt",
        "doc_to_choice": "options",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }
    (tasks / "figures.yaml").write_text(json.dumps(task))
    model = f"pretrained={args.model},dtype={ {'fp32': 'float32', 'bf16': 'bfloat16'}[args.precision] }"
    options = ["--model_args", model, "--batch_size", batch_size, "--device", "cuda" if local_gpu() else "cpu"]
    options += ["--tasks", tasks / "figures.yaml", "--log_samples"]

    def theirs(out: Path) -> list[object]:
        return [sys.executable, "-c", _LM_EVAL, *options, "--output_path", out]

    figures = race(idiomgrid_run("fig-qa", settings), theirs, "lm_eval", args.rounds, scratch)
    answers = stored_answers(scratch / "idiomgrid-0")
    own = [best(answers[item["id"]]["log_probability"]) for item in items]
    lines = next((scratch / "lm_eval-0").rglob("samples*.jsonl")).read_text(encoding="utf-8").splitlines()
    samples = sorted(map(json.loads, lines), key=lambda sample: sample["doc_id"])
    other = [best([float(each[0]) for each in sample["filtered_resps"]]) for sample in samples]
    return figures | {"command_items": len(items), "command_agreement": agreement(own, other, args.precision)}


def compare(args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    model = asdict(Model(args.model, args.precision))
    shared = {"models": [args.model], "precision": args.precision}
    shared |= {"data.path": str(args.data)} if args.data else {}
    limits = {"zero_shot": args.items, "five_shot": args.five_shot_items}
    settings = {name: shared | {"shots": shots, "data.limit": limits[name]} for name, shots in SHOTS.items()}
    items = {name: _items(settings[name], scratch / "items") for name in SHOTS}
    sizes = (
        dict.fromkeys(SHOTS, args.batch_size)
        if args.batch_size
        else _alone("best_batch_sizes", scratch, model, items)[0]
    )
    figures: dict[str, Any] = {"model": args.model, "precision": args.precision, "lm_eval": version("lm-eval")}
    choices, gaps = [], []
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
            choices.append((best(own["values"][id_]), best(values)))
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
    figures |= {"agreement": agreement(*zip(*choices, strict=True), args.precision), "largest_gap": max(gaps)}
    return figures | ({} if args.no_command else whole_commands(args, shared, sizes["zero_shot"], scratch))


def main() -> None:
    from idiomgrid.errors import InputError

    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.choice", description=__doc__)
    add_data(parser)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="(%(default)s)")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--items", type=int, default=400, help="at zero shots (%(default)s)")
    parser.add_argument("--five-shot-items", type=int, default=60, help="(%(default)s)")
    parser.add_argument("--rounds", type=int, default=2, help="runs of each side, in alternating order (%(default)s)")
    parser.add_argument("--batch-size", type=int, help="lm-eval's; by default its best is searched for")
    parser.add_argument("--no-command", action="store_true", help="do not also time the two whole commands")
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
    print_figures(figures, args.json)


if __name__ == "__main__":
    main()
