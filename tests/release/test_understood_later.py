"""Predictions that were stored before `understood` existed get it, with no training and no new answers."""

import json

import pytest

from tests import grids
from tests.judges.scripted import completion, scripted_endpoint
from tests.release.test_store import report, to_do


@pytest.mark.parametrize("release", ["0e3d074", "f10e343", "9da3074"])
def test_only_judging_and_scoring_are_left_to_do(released, release):
    judge = {"engine": "openai", "base_url": "http://127.0.0.1:9/v1", "model": "reader"}
    changes = {"scoring.metrics": ["understood"], "judges.meaning": judge}
    assert {kind for _, kind in to_do(released(release), "explain", **changes)} == {"judge", "score"}


def test_rows_that_have_it_and_older_rows_that_lack_it_are_both_reported(released):
    project = released("9da3074")
    with scripted_endpoint(lambda body: completion(json.dumps({"same": True}))) as base_url:
        judge = {"engine": "openai", "base_url": base_url, "model": "reader"}
        changes = {"scoring.metrics": ["understood", "rougeL"], "judges.meaning": judge, "variants": ["finetune"]}
        grids.run_here(project / "explain.yaml", project / "store", **changes)
    rows = {row["variant"]: row["metrics"] for row in report(project) if row["benchmark"] == "explain"}
    assert rows["finetune"]["understood"]["floor"] == 1
    assert "understood" not in rows["zero_shot"]
    assert all(rows[variant]["rougeL"]["value"] is not None for variant in ("zero_shot", "finetune", "hybrid_moe"))
