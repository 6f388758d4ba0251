import contextlib
import io

import numpy as np
import pytest

from idiomgrid.cli import main
from idiomgrid.report.plots import COLOURS as VARIANT_COLOURS
from idiomgrid.report.sweeps import Trial, conclude
from idiomgrid.scoring.registry import METRICS
from idiomgrid.store.artifacts import Store
from tests.report.stores import COLOURS, IDIOMS, add_cell, make_items

pytestmark = pytest.mark.slow

AWKWARD = "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\"> 50% & _x_"
VALUES = np.linspace(0.1, 0.5, 30)
OTHER_KEYS = ["rouge1", "rouge2", "rougeLsum", "iv", "iv_literal", "iv_visual", "iv_meaning", "gap", "solved"]


def fill(store):
    def explain(variant, rouge, tone, seed=0, **options):
        scores = {"rougeL": rouge, "bertscore": 1 - rouge / 2, **dict.fromkeys(OTHER_KEYS, rouge), "idio_tone": tone}
        fields = {"method_meaning": f"What {variant} does.", "model": "SmolVLM-256M-Instruct"}
        baselines = {"constant": {"rougeL": VALUES + 0.02}}
        add_cell(store, variant, scores, seed, fields=fields, baselines=baselines, **options)

    explain(
        "finetune", VALUES, VALUES + 0.3, items=make_items(30, AWKWARD), warnings=["half of the answers are cut off"]
    )
    for seed in (0, 1):
        # Worst on item 20, and farthest from the others on item 7.
        rouge = VALUES + 0.15 + seed / 100 + np.eye(30)[7] * 0.6 - np.eye(30)[20] * 0.5
        explain("hybrid_moe", rouge, VALUES, seed)
    explain("<b>few</b>", VALUES + 0.05, [1.0] * 10 + [None] * 20)

    orders = {"gold": list(COLOURS), "prediction": list(reversed(COLOURS)), "pictures": list(COLOURS), "tones": None}
    items = [
        item | orders | {"sense": sense} for item, sense in zip(make_items(2), ["literal", "idiomatic"], strict=True)
    ]
    add_cell(
        store,
        "similarity",
        {"top1": [0.0, 0.0]},
        items=items,
        fields={"task": "admire", "benchmark": "admire"},
        parts={"sense": ()},
    )
    for name, count in (("fig-qa", 12), ("impli", 14)):
        choice = {
            "gold.options": ["slow", "quick"],
            "gold": "quick",
            "prediction": "slow",
            "pictures": [],
            "verdict": None,
        }
        options = {
            "items": [item | choice for item in make_items(count)],
            "baselines": {"chance": {"solved": [0.5] * count}},
        }
        fields = {"task": "choice", "benchmark": f"suite/{name}"}
        add_cell(store, "zero_shot", {"solved": [0] + [1] * (count - 1)}, fields=fields, **options)
    trials = []
    for experts in (2, 4):
        trial = {"sweep": "experts", "benchmark": f"experts/{experts}", "settings": {"hybrid_moe.experts": experts}}
        record = add_cell(store, "hybrid_moe", {"rougeL": VALUES + experts / 10}, fields=trial, split="validation")
        trials.append(Trial(trial["settings"], experts / 2, "done", [record]))
    conclude(store, "experts", "validation_loss", trials)


def write_page(folder):
    with io.TextIOWrapper((folder / "page.html").open("wb")) as file, contextlib.redirect_stdout(file):
        assert main(["report", "--out", str(folder), "--format", "html"]) == 0
    return (folder / "page.html").as_uri()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    fill(Store(folder))
    return write_page(folder)


@pytest.fixture
def board(page, address):
    """The first one. No test may make the page complain, run a user's text, or ask the network."""
    trouble, requests = [], []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    yield page.locator(".board").first
    assert (page.title(), trouble) == ("idiomgrid leaderboard", [])
    assert {url.partition("#")[0] for url in requests if not url.startswith("data:")} == {address}


def golds(board):
    return [int(text.split()[1]) for text in board.locator("article .source p:last-child").all_inner_texts()]


def test_a_board_opens_with_its_finding_and_the_intervals_against_the_floor(board):
    assert board.inner_text().startswith("1 of 3 rows is above the floor in R-L (0.320): hybrid_moe.")
    lines = board.locator(".intervals:visible .line:not(.axis)")
    assert lines.locator("b").all_inner_texts() == ["0.458", "0.350°", "0.300°", "0.320"]
    floor = lines.first.locator(".floor").bounding_box()["x"]
    assert [point.bounding_box()["x"] > floor for point in lines.locator("circle").all()[:3]] == [True, True, False]


def test_metrics_variants_marks_and_warnings_are_explained_in_sight(board):
    text = board.inner_text()
    meanings = [METRICS["iv"].meaning, METRICS["idio_tone"].meaning, "Words too many or too few. Lower is better."]
    others = ["What hybrid_moe does.", "What constant answers.", "° Not shown to be above", "† Under 90%"]
    assert [part for part in (*meanings, *others) if not part or part not in text] == []
    assert "cut off" in board.locator(".scores tr", has_text="finetune").first.inner_text()
    assert "±0.007" in board.locator(".scores tr", has_text="hybrid_moe").first.inner_text()


def test_tables_sort_with_unranked_scores_last(board):
    table = board.locator(".scores table").last
    for order in (["finetune", "hybrid_moe", "<b>few</b>"], ["hybrid_moe", "finetune", "<b>few</b>"]):
        table.get_by_role("button", name="IDIO-TONE").click()
        assert table.locator("tbody td:nth-child(3)").all_inner_texts() == order


def test_the_view_survives_back_and_reload(page, board):
    board.get_by_label("Metric").select_option("bertscore")
    board.get_by_label("Language").select_option("th")
    board.locator(".scores").get_by_role("button", name="BERTScore").click()
    shown = board.inner_text()
    assert board.locator(".differences:visible h3").inner_text() == "Differences in BERTScore"
    assert board.locator(".differences:visible tbody tr").first.inner_text().split()[:3] == [
        "finetune",
        "<b>few</b>",
        "+0.025",
    ]
    page.goto("about:blank")
    for come_back in (page.go_back, page.reload):
        come_back()
        assert (board.get_by_label("Metric").input_value(), board.inner_text()) == ("bertscore", shown)


def test_filters_go_by_the_gold_not_by_what_an_answer_or_a_judge_says(board):
    assert "What the judges read in this answer\nTones: Fear" in board.locator("article").first.inner_text()
    board.get_by_label("Gold tone").select_option("Fear")
    assert golds(board) == [number for number in range(30) if number % 3]
    board.get_by_label("Language").select_option("th")
    assert golds(board) == list(range(2, 30, 3))


def test_items_are_searched_and_sorted_by_worst_score_and_by_disagreement(board):
    board.get_by_role("button", name="Show more").click()
    assert golds(board) == list(range(30))
    board.get_by_label("Order").select_option("worst")
    board.get_by_label("Row").select_option(label="hybrid_moe")
    assert golds(board)[:3] == [20, 0, 1]
    board.get_by_label("Metric").select_option("gap")
    assert golds(board)[:3] == [7, 29, 28]
    board.get_by_label("Order").select_option("disputed")
    board.get_by_label("Against").select_option(label="finetune")
    assert golds(board)[:2] == [7, 20]
    board.get_by_role("searchbox").fill(IDIOMS["th"][:4])
    assert board.locator("article .text").all_inner_texts() == [IDIOMS["th"]] * 10
    assert f"{AWKWARD} 20" in board.locator("article").first.inner_text()


def test_experts_have_a_legend_and_colours_of_their_own(page, board):
    assert board.locator(".legend span").all_inner_texts() == [f"Expert {number}" for number in (1, 2, 3, 4)]
    read = "spans => spans.map(span => getComputedStyle(span).backgroundColor)"
    legend = board.locator(".legend span").evaluate_all(read)
    assert board.locator(".shares span").evaluate_all(read) == legend * 3 and len(set(legend)) == 4
    assert not set(legend) & {f"rgb{tuple(bytes.fromhex(colour[1:]))}" for colour in VARIANT_COLOURS}
    page.wait_for_function("() => [...document.images].every(image => image.complete && image.naturalWidth > 0)")
    assert board.locator(".curves img").count() == 1


def test_admire_choice_and_a_sweep(page, board):
    admire, choice = page.locator(".board").all()[1:3]
    gold, predicted = (order.locator("img").all() for order in admire.locator("article").first.locator(".order").all())
    sources = [[picture.get_attribute("src") for picture in order] for order in (gold, predicted)]
    assert len(set(sources[0])) == 5 and sources[0] == sources[1][::-1]
    assert choice.locator("article").first.locator("li").all_inner_texts() == ["slow", "quick"]
    assert page.locator(".overview tfoot").inner_text().split()[:3] == ["baseline", "chance", "0.500"]
    assert page.locator(".sweep tbody tr").first.inner_text().split() == ["2", "1.0000", "done", "winner"]


@pytest.mark.parametrize("width", [390, 600, 768, 1280])
def test_nothing_overflows(page, board, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    if width == 1280:
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth)"
        )


def test_3500_items_of_18_rows_are_all_there_and_quick(page, tmp_path):
    store, items = Store(tmp_path), make_items(3500, "An answer of ordinary length, which says a little. " * 3)
    for number in range(18):
        scores = np.random.default_rng(number).uniform(0.2, 1, 3500) * (np.arange(3500) != 3333)
        add_cell(store, "zero_shot", {"rougeL": scores}, items=items, fields={"model": f"model{number}"})
    page.goto(write_page(tmp_path))
    counters = page.context.new_cdp_session(page)
    counters.send("Performance.enable", {"timeDomain": "threadTicks"})  # Processor time, which other load leaves alone.
    page.get_by_label("Order").select_option("worst")
    assert (page.locator("output").inner_text(), golds(page)[0]) == ("3500 of 3500", 3333)
    page.get_by_role("searchbox").fill("gold 1234")
    assert golds(page) == [1234]
    spent = {entry["name"]: entry["value"] for entry in counters.send("Performance.getMetrics")["metrics"]}
    assert 0 < spent["TaskDuration"] < 2
