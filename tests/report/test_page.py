import contextlib
import io

import numpy as np
import pytest

from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.cli import main
from idiomgrid.report.sweeps import TrialOutcome, conclude
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import DataDescription
from tests.report.stores import COLOURS, IDIOMS, add_cell, add_suite, make_items, start_cell

pytestmark = pytest.mark.slow

AWKWARD = "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\"> 50% & _x_"
VALUES = np.linspace(0.1, 0.5, 30)
OTHER_KEYS = ["rouge1", "rouge2", "rougeLsum", "iv", "iv_literal", "iv_visual", "iv_meaning", "gap", "solved"]


def fill(store):
    def explain(variant, rouge, tone, seed=0, **options):
        scores = {"rougeL": rouge, "bertscore": 1 - rouge / 2, **dict.fromkeys(OTHER_KEYS, rouge), "idio_tone": tone}
        fields = {"method_meaning": f"What {variant} does. It uses LoRA.", "model": "SmolVLM-256M-Instruct"}
        baselines = {"constant": {"rougeL": VALUES + 0.02}}
        terms = dict(METRICS["iv"].glossary)
        add_cell(store, variant, scores, seed, fields=fields, baselines=baselines, terms=terms, **options)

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
    trials = []
    for experts in (2, 4):
        trial = {"sweep": "experts", "benchmark": f"experts/{experts}", "settings": {"hybrid_moe.experts": experts}}
        record = add_cell(store, "hybrid_moe", {"rougeL": VALUES + experts / 10}, fields=trial, split="validation")
        trials.append(TrialOutcome(trial["settings"], experts / 2, "done", [record]))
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


@pytest.fixture(scope="module")
def suite_address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    add_suite(Store(folder))
    return write_page(folder)


@contextlib.contextmanager
def opened(page, address):
    """No test may make the page complain, run a user's text, or ask the network."""
    trouble, requests = [], []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    yield page.locator(".board:visible")
    assert (page.title(), trouble) == ("idiomgrid leaderboard", [])
    assert {url.partition("#")[0] for url in requests if not url.startswith("data:")} == {address.partition("#")[0]}


@pytest.fixture
def board(page, address):
    with opened(page, f"{address}#set=demo") as shown:
        yield shown


@pytest.fixture
def choice(page, suite_address):
    with opened(page, f"{suite_address}#set=fig-qa") as shown:
        yield shown


def golds(board):
    return [int(text.split()[1]) for text in board.locator("article .source p:last-child").all_inner_texts()]


def test_a_board_opens_with_its_finding_and_the_intervals_against_the_floor(board):
    said = "was asked to explain idioms on 30 items, and hybrid_moe did best, with 0.458 in R-L. Only hybrid_moe is"
    assert said in board.locator(".finding:visible").inner_text()
    lines = board.locator(".intervals:visible .line:not(.axis)")
    assert lines.locator("b").all_inner_texts() == ["0.458", "0.350°", "0.300°", "0.320"]
    floor = lines.first.locator(".floor").bounding_box()["x"]
    assert [point.bounding_box()["x"] > floor for point in lines.locator("circle").all()[:3]] == [True, True, False]


def test_metrics_variants_marks_and_warnings_are_explained_in_sight(board):
    text = board.inner_text()
    meanings = [METRICS["iv"].meaning, METRICS["idio_tone"].meaning, "Words too many or too few. Lower is better."]
    others = ["What hybrid_moe does.", "What constant answers.", "° Not shown to be above", "† Under 90%"]
    others += ["Recall-Oriented Understudy", "Idiomatic Validation", "The p-value: the chance", "Low-rank adaptation"]
    assert [part for part in (*meanings, *others) if not part or part not in text] == []
    assert "cut off" in board.locator(".scores tr", has_text="finetune").first.inner_text()
    assert "±0.007" in board.locator(".scores tr", has_text="hybrid_moe").first.inner_text()


def test_tables_sort_with_unranked_scores_last(board):
    table = board.locator(".scores table").last
    for order in (["finetune", "hybrid_moe", "<b>few</b>"], ["hybrid_moe", "finetune", "<b>few</b>"]):
        table.get_by_role("button", name="IDIO-TONE").click()
        assert table.locator("tbody td:nth-child(4)").all_inner_texts() == order


def test_the_view_survives_back_and_reload(page, board):
    board.get_by_label("Metric").select_option("bertscore")
    board.get_by_label("Language").select_option("Thai")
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
    board.get_by_label("Language").select_option("Thai")
    assert golds(board) == list(range(2, 30, 3))


def test_items_are_searched_and_sorted_by_worst_score_and_by_disagreement(board):
    board.get_by_role("button", name="Show more").click()
    assert golds(board) == list(range(30))
    board.get_by_label("Order").select_option("worst")
    board.locator("[name=row]").select_option(label="hybrid_moe")
    assert golds(board)[:3] == [20, 0, 1]
    board.get_by_label("Metric").select_option("gap")
    assert golds(board)[:3] == [7, 29, 28]
    board.get_by_label("Order").select_option("disputed")
    board.locator("[name=against]").select_option(label="finetune")
    assert golds(board)[:2] == [7, 20]
    board.get_by_role("searchbox").fill(IDIOMS["th"][:4])
    assert board.locator("article .text").all_inner_texts() == [IDIOMS["th"]] * 10
    assert f"{AWKWARD} 20" in board.locator("article").first.inner_text()


def test_the_use_of_experts_is_a_panel(board):
    panel = board.locator(".panel", has_text="Expert use: hybrid_moe")
    assert panel.locator("th.figure").all_inner_texts() == [*(f"Expert {n}" for n in (1, 2, 3, 4)), "Gate entropy"]
    assert panel.locator("td.figure").all_inner_texts() == ["0.4", "0.3", "0.2", "0.1", "1.2"] * 3


def test_a_loss_curve_can_be_hidden(board):
    assert board.locator(".curves polyline").count() == 4
    board.locator(".curves").get_by_label("hybrid_moe").uncheck()
    assert board.locator(".curves polyline").count() == 2


def test_items_without_a_score_come_last(board):
    board.get_by_label("Metric").select_option("idio_tone")
    board.locator("[name=row]").select_option(label="<b>few</b>")
    board.get_by_label("Order").select_option("worst")
    assert board.locator("output").inner_text() == "30 of 30; the last 20 have no score"
    assert [text.endswith("not scored") for text in board.locator(".output small").all_inner_texts()[9:11]] == [
        False,
        True,
    ]


def test_admire_and_a_sweep(page, board):
    page.get_by_role("link", name="All test sets").click()
    assert page.locator(".sweep tbody tr").first.inner_text().split() == ["2", "1.0000", "done", "winner"]
    page.get_by_role("link", name="admire").click()
    admire = page.locator(".board:visible")
    gold, predicted = (order.locator("img").all() for order in admire.locator("article").first.locator(".order").all())
    sources = [[picture.get_attribute("src") for picture in order] for order in (gold, predicted)]
    assert len(set(sources[0])) == 5 and sources[0] == sources[1][::-1]


def test_a_suite_opens_on_its_overview_and_a_link_returns_to_a_set(page, suite_address):
    with opened(page, suite_address) as shown:
        assert shown.count() == 0 and page.evaluate("document.documentElement.scrollHeight") < 2500
        assert "English text: SmolVLM-500M-Instruct zero_shot (" in page.locator(".group").first.inner_text()
        assert "¶" in page.locator(".group tr", has_text="hosted").first.locator("td").last.inner_text()
        page.locator(".overview").get_by_role("link", name="MABL (Hindi)").click()
        page.reload()
        assert shown.inner_text().split("\n")[2] == "MABL (Hindi)" and "What MABL asks. In Hindi." in shown.inner_text()
        page.go_back()
        page.locator(".overview").wait_for()
        assert shown.count() == 0


def test_the_finding_the_ranks_and_the_plot_follow_the_metric(choice):
    for key, label, best in (
        ("solved", "Solved", "SmolVLM-500M-Instruct"),
        ("other", "Other", "SmolVLM-256M-Instruct"),
    ):
        choice.get_by_label("Metric").select_option(key)
        finding = choice.locator(".finding:visible").inner_text()
        assert f"and {best} zero_shot did best" in finding and f"in {label}." in finding
        assert choice.locator(".scores th:has(.ranks:visible) button").all_inner_texts() == [label]
        assert choice.locator(".intervals:visible .line span").first.inner_text() == f"{best} zero_shot"
        assert choice.locator(".scores tbody tr").first.inner_text().split()[:3] == ["1", best, "zero_shot"]
    assert "A wrong meaning" in choice.locator("[data-metric]:visible .terms").first.inner_text()


def test_a_choice_marks_gold_and_picks_and_finds_where_rows_part(choice):
    assert choice.locator("output").inner_text() == "1000 of 1000" and "judges" not in choice.inner_text()
    choice.locator("[name='by.answer']").select_option("option 2")
    assert choice.locator("article li:nth-child(2) mark.right").count() == 20
    choice.get_by_role("searchbox").fill("was slow")
    assert choice.locator("output").inner_text() == "500 of 1000"
    for name, value in (("row", "2"), ("against", "0"), ("outcome", "wins")):
        choice.locator(f"[name={name}]").select_option(value)
    assert choice.locator(".output small").all_inner_texts() == ["Solved 1.000", "Solved 0.000"] * 20
    assert set(choice.locator("li.gold mark.pick").all_inner_texts()) == {"picked by SmolVLM-256M-Instruct zero_shot"}


def test_pictures_show_though_the_top_row_had_none_and_can_be_enlarged(page, suite_address):
    with opened(page, f"{suite_address}#set=columbus") as shown:
        picture = shown.locator("article img").first
        picture.click()
        assert page.locator("dialog img").bounding_box()["width"] > 2 * picture.bounding_box()["width"] > 400


def test_a_phone_keeps_the_names_in_sight_and_shows_that_a_table_scrolls(page, suite_address):
    page.set_viewport_size({"width": 390, "height": 800})
    with opened(page, suite_address):
        page.locator(".overview .hint").first.wait_for()
        best = page.locator(".group tbody tr").first
        mean = best.locator("td:visible").first.bounding_box()
        assert mean["x"] + mean["width"] < 390 and mean["y"] < 400
        page.locator(".overview .scroll").first.evaluate("box => box.scrollLeft = 999")
        assert "500M" in best.inner_text() and 0 <= best.locator(".who").bounding_box()["x"] < 20
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_nothing_overflows(page, board, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    if width == 1280:
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth)"
        )


def test_3500_items_of_18_rows_are_all_there(page, tmp_path):
    store, items = Store(tmp_path), make_items(3500, "An answer of ordinary length, which says a little. " * 3)
    for number in range(18):
        scores = np.random.default_rng(number).uniform(0.2, 1, 3500) * (np.arange(3500) != 3333)
        add_cell(store, "zero_shot", {"rougeL": scores}, items=items, fields={"model": f"model{number}"})
    page.goto(write_page(tmp_path))
    page.get_by_label("Order").select_option("worst")
    assert (page.locator("output").inner_text(), golds(page)[0]) == ("3500 of 3500", 3333)
    page.get_by_role("searchbox").fill("gold 1234")
    assert golds(page) == [1234]


def add_lettered(store, model, picks, *, counted=True):
    """Each item is asked in four rotations. Its options are pictures, and the second is the gold."""
    items = []
    for number, own in enumerate(picks):
        item = {"id": f"q{number}", "language": "en", "text": f"They lived the high life {number}.", "gold": "green"}
        item |= {"gold.options": list(COLOURS[:4]), "option_pictures": list(COLOURS[:4]), "gold.answer": 1}
        item |= {"gold.idiom": "high life", "column.kind": ["noun", "verb"][number % 2]}
        item |= {
            "column.link": f"https://example.org/{number // 2}",
            "column.before": ["It rained.", "No."][number > 0],
        }
        item["prediction"] = " / ".join(dict.fromkeys("(no option)" if pick is None else COLOURS[pick] for pick in own))
        items.append(item | ({"picks.accuracy": own} if counted else {}))
    fields = {
        "task": "choice",
        "model": model,
        "settings": {"protocol.rotates": True, "protocol.separator": " Answer: "},
    }
    add_cell(store, "finetune", {"accuracy": [own.count(1) / 4 for own in picks]}, items=items, fields=fields)


@pytest.mark.parametrize("counted", [True, False])
def test_a_lettered_item_says_how_often_each_option_was_picked(page, tmp_path, counted):
    add_lettered(Store(tmp_path), "good", [[2, 1, 0, 3], [1, 1, 1, 1], [1, 1, 1, None], [1, 1, 1, 1]], counted=counted)
    add_lettered(Store(tmp_path), "poor", [[0, 0, 0, 0], [0, 1, 2, 3], [0, 0, 0, 0], [1, 1, 1, 0]], counted=counted)
    with opened(page, write_page(tmp_path)) as board:
        third = board.locator("article").nth(2)
        often, once = (" (3 of 4 times)", " (1 of 4 times)") if counted else (" (in some orders)",) * 2
        assert third.locator(".output").first.locator(".said").all_inner_texts() == [
            f"Picture 2{often}",
            f"No option: a tie, or a reply that could not be read{once}",
        ]
        assert third.locator("li.gold .pick").all_inner_texts() == [f"picked by good{often}"]
        assert third.locator("li img").count() == 4 and "Expression: high life" in third.inner_text()
        assert board.locator("[name^='by.']").evaluate_all("all => all.map(one => one.name)") == ["by.kind"]
        for name, value in (("row", "0"), ("against", "1"), ("outcome", "wins")):
            board.locator(f"[name={name}]").select_option(value)
        assert board.locator(".output small").all_inner_texts() == ["Accuracy 1.000", "Accuracy 0.250"]
        board.get_by_text("How each row was made").click()
        made = board.locator(".made").inner_text()
        assert all(fact in made for fact in ("Training lora.rank: 16", "every rotation", "“Answer:”"))


def test_an_unfinished_run_says_so_in_every_view(page, tmp_path):
    add_suite(Store(tmp_path))
    start_cell(Store(tmp_path), "zero_shot", benchmark="suite/comics", data=DataDescription(group="pictures"))
    with opened(page, write_page(tmp_path)):
        means = page.locator(".group th.figure", has_text="Mean").all_inner_texts()
        assert means == ["Mean: English text", "Mean: other languages", "Mean: pictures (unfinished)"]
        page.locator(".overview").get_by_role("link", name="IMPLI").click()
        assert "lacks 1 result: tiny zero_shot seed 0 on suite/comics" in page.locator(".notice:visible").inner_text()


def test_a_methods_calls_and_the_whole_prompt_are_shown_as_text(page, tmp_path):
    call = {"kind": "generate", "prompt": AWKWARD, "continuation": None, "reply": "Perhaps", "log_likelihood": None}
    scored = call | {"kind": "loglikelihood", "prompt": "So:", "continuation": " yes", "log_likelihood": -1.5}
    items = [item | {"calls": [call, scored]} for item in make_items(2)]
    add_cell(Store(tmp_path), "zero_shot", {"solved": [1, 0]}, items=items, example=["A. one\nAnswer:« A»"])
    with opened(page, write_page(tmp_path)) as board:
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        calls = board.locator(".exchanges").first.locator("p").all_inner_texts()
        assert calls == [f"{AWKWARD}\n→ Perhaps", "So:« yes»\n→ log-likelihood -1.500"]
        assert board.locator(".made pre").all_inner_texts() == ["Explain", "A. one\nAnswer:« A»"]


def test_a_plugins_panels_and_terms_are_shown_as_text(page, tmp_path):
    panels = [
        {"title": "<b>Doubt</b>", "columns": ["kind", "share"], "rows": [[AWKWARD, 0.25]], "note": "Low is good."}
    ]
    panels.append({"title": "Range", "columns": ["least", "most"], "rows": [[1, 2000]]})
    add_cell(Store(tmp_path), "zero_shot", {"solved": [1, 0]}, panels=panels, terms={"Doubt": "One less the <i>p</i>."})
    with opened(page, write_page(tmp_path)) as board:
        assert board.locator(".panel summary").all_inner_texts() == ["<b>Doubt</b>: zero_shot", "Range: zero_shot"]
        assert board.locator(".panel td").all_inner_texts() == [AWKWARD, "0.25", "1", "2,000"]
        assert all(text in board.inner_text() for text in ("Low is good.", "Doubt One less the <i>p</i>."))
