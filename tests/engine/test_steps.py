"""Who builds steps, and which of them the scheduler gives to one worker."""

import ast
import json

import pytest

from idiomgrid.cluster.assignments import assignments_for
from idiomgrid.cluster.sharing import awaits_companions, with_companions
from idiomgrid.store.artifacts import Store
from tests import grids, tiny

PACKAGE = grids.REPOSITORY / "platform" / "idiomgrid"


def test_only_the_engine_builds_a_step():
    builders = set()
    for file in PACKAGE.rglob("*.py"):
        calls = (node for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))) if isinstance(node, ast.Call))
        if any(ast.unparse(call.func).rpartition(".")[2] == "Step" for call in calls):
            builders.add(file.relative_to(PACKAGE).parts[0])
    assert builders == {"engine"}


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """Of two sets with pictures, each untrained and trained, by their labels."""
    folder = tmp_path_factory.mktemp("suite")
    grids.corpus(folder, rows=6)
    for name, pictures in {"first": range(3), "second": range(3, 6)}.items():
        splits = zip(pictures, ("train", "validation", "test"), strict=True)
        rows = [f"{name} {at},x,y,A,{split},images/{at}.png" for at, split in splits]
        (folder / f"{name}.csv").write_text("\n".join(["context,option1,option2,answer,split,image", *rows]))
    settings = {"task": "choice", "models": [tiny.smolvlm(folder / "vlm")], "variants": ["zero_shot", "finetune"]}
    settings["conditions"] = {name: {"data.path": f"{name}.csv"} for name in ("first", "second")}
    (folder / "b.yaml").write_text(json.dumps(settings))
    return assignments_for(grids.planned(folder / "b.yaml", folder / "store"), Store(folder / "store"))


def unfinished(steps, *kinds):
    return {each.key: each for each in steps if each.step.kind not in kinds}


def test_a_model_waits_for_the_features_of_all_its_sets_but_not_for_another_s_training(steps):
    untrained = {each.model_key for each in steps if each.model_key and "weights" not in each.step.inputs}
    assert len(untrained) == 1
    assert awaits_companions(steps, unfinished(steps, "data")) == untrained
    assert awaits_companions(steps, unfinished(steps, "data", "encode")) == set()


@pytest.mark.parametrize(("places", "sets"), [(1, 2), (3, 2), (4, 1)])
def test_a_model_s_sets_go_to_one_worker_unless_workers_outnumber_the_models(steps, places, sets):
    left = unfinished(steps, "data", "encode", "train")
    chosen, *waiting = [each for each in left.values() if each.model_key]
    members = with_companions(chosen, waiting, left, places).members
    assert sorted(each.step.name for each in members) == ["likelihoods"] * sets + ["no picture"] * sets
    assert not any("weights" in each.step.inputs for each in members)
