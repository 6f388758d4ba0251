import json
import shutil
import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from idiomgrid.report.identity import made_with
from idiomgrid.report.tracking import Tracker, TrackingError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import DataDescription, read_cells, save_cell
from idiomgrid.store.curves import write_live_curve
from tests.report.stores import add_cell, curve, finish_cell, make_items, start_cell

pytestmark = pytest.mark.slow

SCORES = {"rougeL": [0.2, 0.4, 0.6, 0.2, 0.4, 0.6]}


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    """Setting one up takes seconds."""
    backend = Tracker(Store(tmp_path_factory.mktemp("empty"))).backend
    backend.client.search_experiments()
    return backend.database


@pytest.fixture
def store(tmp_path, empty_database):
    (tmp_path / "a 100% store/mlflow").mkdir(parents=True)
    shutil.copy(empty_database, tmp_path / "a 100% store/mlflow")
    return Store(tmp_path / "a 100% store")


def runs(tracker):
    client = tracker.backend.client
    return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])


def history(tracker, name):
    [run] = runs(tracker)
    return sorted(
        (point.step, point.value) for point in tracker.backend.client.get_metric_history(run.info.run_id, name)
    )


def artifact(tracker, run, name, folder):
    return Path(tracker.backend.client.download_artifacts(run.info.run_id, name, str(folder))).read_text("utf-8")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_a_run_grows_with_training_and_ends_with_its_scores(store, tmp_path, capfd):
    tracker, record = Tracker(store), start_cell(store)
    for steps in (2, 4):
        write_live_curve(store, record.artifacts("train")[0], curve(steps))
        assert (tracker.sync([record]), tracker.sync([record])) == (1, 0)
        assert history(tracker, "loss") == [(step, 3 / step) for step in range(1, steps + 1)]
    write_live_curve(store, record.artifacts("train")[0], [*curve(3), curve(4)[3] | {"validation_loss": 0.9}])
    tracker.sync([record])
    assert history(tracker, "validation_loss") == [(4, 0.9)]
    assert runs(tracker)[0].info.status == "RUNNING"

    tracker.sync([finish_cell(store, record, SCORES)])
    [run] = runs(tracker)
    assert (run.info.status, len(history(tracker, "loss"))) == ("FINISHED", 6)
    assert (run.data.metrics["rougeL"], run.data.metrics["language/th/rougeL"]) == pytest.approx((0.4, 0.6))
    assert {"lora.rank": "16", "revision.org/tiny": "abc", "data_hash": "d" * 24}.items() <= run.data.params.items()
    assert json.loads(artifact(tracker, run, "items.json", tmp_path))["data"][1][-1] == 0.4
    assert capfd.readouterr() == ("", "")


def test_a_finished_benchmark_needs_no_import_of_mlflow(store):
    Tracker(store).sync([add_cell(store, "finetune", SCORES)])
    script = """
import sys
from idiomgrid.report.identity import made_with
from idiomgrid.report.tracking import Tracker
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
store = Store(sys.argv[1])
tracker = Tracker(store)
tracker.check()
assert tracker.sync(read_cells(store)) == 0 and "mlflow" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script, store.files.location], check=True)


def test_better_coverage_replaces_the_scores_in_the_same_run(store):
    tracker = Tracker(store)
    record = add_cell(store, "finetune", {"idio_tone": [1.0, None]}, partial=True)
    tracker.sync([record])
    assert "idio_tone" not in runs(tracker)[0].data.metrics
    tracker.sync([finish_cell(store, record, {"idio_tone": [1.0, 0.0]})])
    [run] = runs(tracker)
    assert (run.data.metrics["idio_tone"], run.data.metrics["coverage/idio_tone"]) == (0.5, 1)


def test_a_run_has_its_floor_warnings_and_duration_and_few_charts(store):
    scores = dict.fromkeys(["rougeL", "rouge1", "rouge2", "bertscore"], SCORES["rougeL"])
    baselines = {"constant": {key: [0.125] * 6 for key in scores}}
    tracker = Tracker(store)
    tracker.sync([add_cell(store, "hybrid_moe", scores, baselines=baselines, warnings=["cut off"])])
    [run] = runs(tracker)
    assert (run.data.metrics["floor/rougeL"], run.info.end_time - run.info.start_time) == (0.125, 65_000)
    assert {
        "above_floor": "yes",
        "warnings": "cut off",
        "floor.rouge1": "0.125 (constant)",
    }.items() <= run.data.tags.items()
    assert [name for name in run.data.metrics if "rouge1" in name] == ["rouge1"]


def test_scoring_again_makes_no_second_run_even_of_the_first_releases(store):
    tracker, record = Tracker(store), add_cell(store, "finetune", SCORES, warnings=["cut off"])
    tracker.sync([record])
    released = record.model_copy(update={"id": "released", "recipes": {}, "settings": made_with(record)})
    save_cell(store, released)
    tracker.backend.client.set_tag(runs(tracker)[0].info.run_id, "idiomgrid.cell", released.id)
    again = add_cell(store, "finetune", SCORES | {"rouge1": [0.5] * 6}, fields={"scoring": "again"})
    assert (Tracker(store).sync([again]), Tracker(store).sync(read_cells(store))) == (1, 0)
    [run] = runs(tracker)
    assert (run.data.metrics["rouge1"], "warnings" in run.data.tags) == (0.5, False)


def test_a_failed_run_says_why_and_is_taken_up_again(store):
    tracker, record = Tracker(store), start_cell(store)
    tracker.failed(record, "out of memory")
    tracker.sync([record])
    assert [(run.info.status, run.data.tags["failure"]) for run in runs(tracker)] == [("FAILED", "out of memory")]
    Tracker(store).sync([record])
    assert [(run.info.status, "failure" in run.data.tags) for run in runs(tracker)] == [("RUNNING", False)]


@pytest.mark.parametrize("call", ["log_batch", "log_artifact", "set_terminated"])
def test_publishing_that_was_cut_short_is_completed(store, call):
    tracker, record = Tracker(store), add_cell(store, "finetune", SCORES)
    original = getattr(tracker.backend.client, call)

    def die_after(*arguments, **keywords):
        original(*arguments, **keywords)
        raise KeyboardInterrupt

    setattr(tracker.backend.client, call, die_after)
    with pytest.raises(KeyboardInterrupt):
        tracker.sync([record])
    again = Tracker(store)
    assert again.sync([record]) == 1
    [run] = runs(again)
    assert (run.info.status, len(history(again, "loss"))) == ("FINISHED", 6)
    assert len(again.backend.client.list_artifacts(run.info.run_id)) == 2


def test_two_jobs_make_one_run_for_each_cell(store):
    records = [add_cell(store, "finetune", SCORES, seed) for seed in range(4)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: Tracker(store).sync(records), range(2)))
    assert sorted(run.data.params["seed"] for run in runs(Tracker(store))) == ["0", "1", "2", "3"]


def test_a_twin_run_from_another_machine_is_removed(store):
    uri = Tracker(store).backend.uri
    tracker, record = Tracker(store, uri), add_cell(store, "finetune", SCORES)
    tracker.sync([record])
    [first] = runs(tracker)
    tracker.backend.client.create_run(
        first.info.experiment_id, tags={"idiomgrid.cell": first.data.tags["idiomgrid.cell"]}
    )
    Tracker(store, uri).sync([record])
    assert [run.info.run_id for run in runs(tracker)] == [first.info.run_id]


def test_sweep_trials_are_children_of_one_run(store):
    trials = [{"sweep": "it's", "benchmark": f"it's/{number}"} for number in range(2)]
    tracker = Tracker(store)
    tracker.sync([add_cell(store, "hybrid_moe", SCORES, fields=trial) for trial in trials])
    [parent] = [run for run in runs(tracker) if "mlflow.parentRunId" not in run.data.tags]
    assert [run.data.tags.get("mlflow.parentRunId") for run in runs(tracker)].count(parent.info.run_id) == 2


def test_a_moved_store_keeps_its_runs_and_files(store, tmp_path):
    Tracker(store).sync([add_cell(store, "finetune", SCORES)])
    moved = Store(shutil.move(store.files.location, tmp_path / "moved"))
    tracker = Tracker(moved)
    add_cell(moved, "hybrid_moe", SCORES)
    assert tracker.sync(read_cells(moved)) == 1
    assert ["gold 0" in artifact(tracker, run, "items.json", tmp_path) for run in runs(tracker)] == [True, True]
    assert not Path(store.files.location).exists()


@pytest.mark.parametrize(
    "uri",
    [
        "http://me:canary@{}",
        "http://canary@{}",
        "http://me:canary%2Fbird@{}/mlflow",
        "http://{}/?access_token=canary",
        "unknown://me:canary/bird@{}",
    ],
)
def test_an_unreachable_server_is_named_without_its_secrets(store, monkeypatch, capfd, uri):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(address))
    with pytest.raises(TrackingError, match=address) as raised:
        Tracker(store).check()
    assert "canary" not in "".join([*traceback.format_exception(raised.value), *capfd.readouterr()])


def test_a_run_says_which_items_it_was_scored_on(store):
    data = DataDescription(split="dev", items=6, sampled_from=1094, our_protocol="Options are rotated.")
    record = add_cell(store, "zero_shot", SCORES)
    assert [Tracker(store).sync([one]) for one in (record, record.model_copy(update={"data": data}))] == [1, 1]
    [tags] = [run.data.tags for run in runs(Tracker(store))]
    assert (tags["split"], tags["our_protocol"]) == ("dev", "Options are rotated.")
    assert tags["sample"] == "a sample of 6 of the 1,094 dev items, under our own protocol"


def assert_leaderboard(page):
    """The lowest gap is the best."""
    page.get_by_text("0.625").wait_for()
    heights = [page.get_by_text(score).bounding_box()["y"] for score in ("0.125", "0.375", "0.625")]
    assert heights == sorted(heights)
    assert page.get_by_text("0.875").count() == page.get_by_text("cut off").count() == 3


def test_ui_rebuilds_mlflow_and_opens_on_the_leaderboard(store, tmp_path, page):
    for variant, score in (("finetune", 0.375), ("hybrid_moe", 0.625), ("zero_shot", 0.125)):
        add_cell(
            store, variant, {"gap": [score] * 3}, baselines={"constant": {"gap": [0.875] * 3}}, warnings=["cut off"]
        )
    port = free_port()
    launch = [sys.executable, "-c", "from idiomgrid.cli import main; raise SystemExit(main())"]
    command = [*launch, "ui", "--out", store.files.location, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            page.set_default_timeout(120_000)
            page.goto(ui.stdout.readline().strip())
            assert_leaderboard(page)
            page.reload()
            assert_leaderboard(page)
            page.get_by_role("link", name="finetune").click()
            page.wait_for_url("**/runs/*")
            page.go_back()
            assert_leaderboard(page)
            page.goto(f"{page.url}&compareRunsMode=CHART")
            first_chart = page.get_by_test_id("experiment-view-compare-runs-card").first
            assert first_chart.get_by_role("heading").inner_text() == "loss"

            remote = Tracker(store, f"http://127.0.0.1:{port}")
            add_cell(store, "mlp_control", SCORES)
            assert remote.sync(read_cells(store)) == 1
            [first] = [run for run in runs(remote) if run.data.params["variant"] == "finetune"]
            assert "idiomgrid leaderboard" in artifact(remote, first, "report.html", tmp_path)
            assert len(runs(remote)) == 4
        finally:
            ui.terminate()
    assert ui.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def assert_set(page, own, other):
    page.get_by_text(own).wait_for()
    assert page.get_by_text(other).count() == 0


def assert_names_stay_beside_their_values(page, tracker):
    """Each of the many figures is its own number, in hundredths."""
    every = runs(tracker)
    for run in every:
        for number in range(10, 40):
            tracker.backend.client.log_metric(run.info.run_id, f"a{number}", number / 100)
    chosen = json.dumps([run.info.run_id for run in every]), json.dumps([every[0].info.experiment_id])
    page.goto(f"{page.url.partition('#')[0]}#/compare-runs?runs={chosen[0]}&experiments={chosen[1]}")
    names, values = (page.locator(".ReactVirtualized__Grid").nth(at) for at in (0, 1))
    values.hover()
    for distance, number in ((450, 22), (315, 29), (-540, 17)):
        page.mouse.wheel(0, distance)
        name, value = names.get_by_text(f"a{number}"), values.get_by_text(f"0.{number}").first
        for cell in (value, name):
            expect(cell).to_be_in_viewport(timeout=20_000)
        page.wait_for_function(
            "([a, b]) => a.scrollTop === b.scrollTop", arg=[names.element_handle(), values.element_handle()]
        )
        assert name.bounding_box()["y"] == pytest.approx(value.bounding_box()["y"], abs=5)


def test_a_suites_views_outlast_reloading_pasting_and_scrolling(store, browser):
    for name, language, key, score in (("mabl-hi", "hi", "gap", 0.375), ("mabl-sw", "sw", "solved", 0.625)):
        fields = {"benchmark": f"suite/{name}", "data": DataDescription(title="MABL", languages=[language])}
        items = [item | {"language": language} for item in make_items(3)]
        add_cell(store, "zero_shot", {key: [score] * 3, "other": [score / 5] * 3}, items=items, fields=fields)
    command = [sys.executable, "-m", "idiomgrid", "ui", "--out", store.files.location, "--port", str(free_port())]
    first, second = (browser.new_context(viewport={"width": 1600, "height": 1000}) for _ in range(2))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui, first, second:
        try:
            for context in (first, second):
                context.set_default_timeout(120_000)
            page = first.new_page()
            page.goto(ui.stdout.readline().strip())
            report = page.frame_locator("iframe")
            report.locator(".overview").get_by_role("link", name="MABL (Hindi)").click()
            report.locator(".board:visible").get_by_label("Metric").select_option("other")
            page.wait_for_url("**metric=other")
            page.reload()
            report.locator(".finding:visible", has_text="0.075 in Other").wait_for()
            page.go_back()
            report.get_by_text("suite: models by test set").wait_for()

            page.get_by_role("link", name="every run").click()
            tabs = []
            for name in ("MABL (Hindi)", "MABL (Swahili)"):
                with page.expect_popup() as opened:
                    page.get_by_role("link", name=name, exact=True).click()
                tabs.append(opened.value)
                opened.value.get_by_role("link", name="zero_shot").wait_for()
            tabs[0].reload()
            assert_set(tabs[0], "0.375", "0.625")
            page.reload()
            for score in ("Gap 0.375", "Solved 0.625"):
                page.get_by_text(score).wait_for()

            pasted = second.new_page()
            pasted.goto(tabs[1].url)
            assert_set(pasted, "0.625", "0.375")
            pasted.get_by_role("link", name="zero_shot").click()
            pasted.get_by_test_id("experiment-runs-link").click()
            pasted.get_by_text("Gap 0.375").wait_for()
            assert_names_stay_beside_their_values(pasted, Tracker(store))
            pasted.locator(".CompareRunView").get_by_role("link", name="suite", exact=True).click()
            pasted.get_by_text("Gap 0.375").wait_for()
        finally:
            ui.terminate()
    assert {run.data.params["method"] for run in runs(Tracker(store))} == {"zero_shot"}
