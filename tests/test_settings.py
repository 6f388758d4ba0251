"""Every setting is obeyed or refused: changing it changes what a step is given, or the plan fails with a message."""

import json
from typing import Literal, get_args, get_origin

import pytest
from pydantic import BaseModel

from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.loading import fields_of, models_in
from idiomgrid.store.artifacts import Store
from tests import admire_files, grids, tiny

URL = "http://127.0.0.1:1/v1"
CHAT = {"engine": "openai", "base_url": URL, "model": "judge"}
HALVES = {"train": 0.4, "validation": 0.2, "test": 0.4}
GENERATIVE = {"data": {"path": "idioms.csv", "split": HALVES}, "models": [{"id": "./vlm"}], "variants": ["hybrid_moe"]}
CHOICE = {"task": "choice", "data": {"path": "questions.csv"}, "variants": ["finetune"]}
RANKERS = ["sense_first_vision", "gloss_first", "idiomranker_x"]
BENCHMARKS = {
    "explain": GENERATIVE,
    "endpoint": GENERATIVE | {"models": [{"id": "m", "base_url": URL}], "variants": ["zero_shot"]},
    "vllm": GENERATIVE | {"models": [{"id": "./vlm", "engine": "vllm"}], "variants": ["zero_shot"]},
    "chat judges": GENERATIVE | {"judges": dict.fromkeys(["tone", "iv", "meaning"], CHAT)},
    "vllm judges": GENERATIVE | {"judges": {name: {"engine": "vllm"} for name in ("tone", "iv", "meaning")}},
    "choice": CHOICE | {"models": [{"id": "./vlm"}], "chat": False},
    "encoder": CHOICE | {"models": [{"id": "./bert"}]},
    "admire": {"task": "admire", "data": {"path": "admire"}, "models": [{"id": "a/model"}], "variants": RANKERS},
    "llm": {
        "task": "admire",
        "data": {"path": "admire"},
        "models": [{"id": "m", "base_url": URL}],
        "variants": ["llm"],
    },
}
# Right values where a type does not tell any.
VALUES = {
    "prompt": "Say {text}",
    "base_url": "http://127.0.0.1:2/v1",
    "url": "http://127.0.0.1:2",
    "api_key_env": "KEY",
    "token_env": "TOKEN",
    "arguments": ["--dtype=half"],
    "seeds": [1],
    "metrics": ["chrf"],
    "headline": "chrf",
    "languages": ["hi"],
    "train_languages": ["pt"],
    "train_on": ["train"],
    "held_out_language": "hi",
    "conditions": {"other": {"shots": 1}},
    "set": {"shots": 1},
}
# These decide where work runs, and no step sees them. tests/cluster and tests/report show them obeyed.
ELSEWHERE = ("resources.", "tracking_uri")
# It lifts a refusal of one kind of file, as tests/data/test_admire.py shows.
ELSEWHERE += ("data.answers_are_gold",)


def leaves(model, prefix=""):
    """Each setting's dotted name and type. A list of models or variants is entered at its first."""
    for name, annotation in fields_of(model).items():
        inner = [one for one in models_in(annotation) if one not in (Checkpoint, model)]
        for one in inner:
            yield from leaves(one, f"{prefix}{name}." + "0." * (get_origin(annotation) is tuple))
        if not inner:
            yield prefix + name, annotation


def kinds_in(annotation):
    yield annotation
    for argument in () if get_origin(annotation) is Literal else get_args(annotation):
        yield from kinds_in(argument)


def values_for(name, annotation):
    if (last := name.rpartition(".")[2]) in VALUES:
        return [VALUES[last]]
    kinds = list(kinds_in(annotation))
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    by_type = {bool: [True, False], int: [5, 2], float: [0.25, 7.0], str: ["other"], Checkpoint: ["another/model"]}
    containers = {tuple: [["other"]], dict: [{"other": "value"}]}
    return (
        choices
        or containers.get(get_origin(kinds[0]))
        or [one for kind in by_type if kind in kinds for one in by_type[kind]]
        or ["other"]
    )


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    grids.corpus(folder)
    tiny.smolvlm(folder / "vlm")
    tiny.bert(folder / "bert")
    admire_files.release(folder / "admire", pictures=True, more=True)
    rows = [f"Question {word * 9}?,yes,no,{1 + row % 2}" for row, word in enumerate("abcdefghijklmnopqrst")]
    (folder / "questions.csv").write_text("\n".join(["context,option1,option2,answer", *rows]))
    for name, settings in BENCHMARKS.items():
        (folder / f"{name}.yaml").write_text(json.dumps(settings))
    planner = Planner(Store(folder / "store"), ask_hub=False)

    def whole(value):
        if isinstance(value, BaseModel | dict):
            return {name: whole(entry) for name, entry in dict(value).items()}
        return value

    def plan(benchmark, changes):
        cells = planner.plan(Grid(find_document(str(folder / f"{benchmark}.yaml")), changes).cells())
        named = [cell.record.model_dump(exclude={"created", "benchmark_file", "provenance"}) for cell in cells]
        return named, [[whole(step.settings) for step in cell.steps] for cell in cells]

    return plan


SETTINGS = {name: annotation for name, annotation in leaves(Benchmark) if not name.startswith(ELSEWHERE)}


def test_the_walk_reaches_lists_judges_and_the_sections_of_plug_ins():
    assert SETTINGS.keys() >= {"models.0.base_url", "judges.iv.samples", "scoring.bertscore.layer", "admire.test_on"}


@pytest.mark.slow
def test_every_setting_is_obeyed_or_refused(plan):
    unchanged = {benchmark: plan(benchmark, {}) for benchmark in BENCHMARKS}

    def outcome(benchmark, name, value):
        try:
            return "ignored" if plan(benchmark, {name: value}) == unchanged[benchmark] else "obeyed"
        except InputError:
            return "refused"

    ignored = []
    for name, annotation in SETTINGS.items():
        seen = set()
        for benchmark in BENCHMARKS:
            found = {outcome(benchmark, name, value) for value in values_for(name, annotation)}
            seen |= found - {"ignored"} or found
            if "obeyed" in seen:
                break
        # A setting of one task or method has nothing to decide in the others, but it must count somewhere.
        if "ignored" in seen and "obeyed" not in seen:
            ignored.append(name)
    assert not ignored


@pytest.mark.parametrize("benchmark", ["explain", "endpoint", "vllm", "encoder", "admire", "llm"])
def test_every_setting_of_a_model_is_obeyed_or_refused_on_every_back_end(plan, benchmark):
    unchanged, ignored = plan(benchmark, {}), []
    for name in [name for name in SETTINGS if name.startswith("models.")]:
        try:
            if all(plan(benchmark, {name: value}) == unchanged for value in values_for(name, SETTINGS[name])):
                ignored.append(name)
        except InputError:
            continue
    assert not ignored


@pytest.mark.parametrize("metric", ["bertscore", "match", "recognition", "rougeL", "iv", "idio_tone"])
def test_options_that_a_metric_does_not_have_are_refused(plan, metric):
    with pytest.raises(InputError, match=metric):
        plan("explain", {f"scoring.options.{metric}.other": 1})
