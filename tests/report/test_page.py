import numpy as np
import pytest

from idiomgrid.cli import main
from idiomgrid.store.artifacts import Store
from tests.report.stores import COLOURS, IDIOMS, add_cell, make_items

pytestmark = pytest.mark.slow

AWKWARD = "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\"> 50% & _x_"


def fill(store):
    values = np.linspace(0.1, 0.5, 30)
    add_cell(store, "finetune", {"rougeL": values, "idio_tone": values + 0.3}, items=make_items(30, AWKWARD))
    add_cell(store, "hybrid_moe", {"rougeL": values + 0.1, "idio_tone": values})
    add_cell(store, "<b>few</b>", {"rougeL": values + 0.05, "idio_tone": [1.0] * 10 + [None] * 20})
    orders = {"gold": list(COLOURS), "prediction": list(reversed(COLOURS)), "pictures": list(COLOURS), "tones": None}
    items = [
        item | orders | {"sense": sense} for item, sense in zip(make_items(2), ["literal", "idiomatic"], strict=True)
    ]
    add_cell(store, "similarity", {"top1": [0.0, 0.0]}, items=items, fields={"task": "admire", "benchmark": "admire"})
    for experts in (2, 4):
        trial = {"sweep": "experts", "benchmark": f"experts/{experts}", "settings": {"hybrid_moe.experts": experts}}
        add_cell(store, "hybrid_moe", {"rougeL": values + experts / 10}, fields=trial, split="validation")


def test_the_page_works_in_a_browser(page, tmp_path, capsys):
    fill(Store(tmp_path))
    assert main(["report", "--out", str(tmp_path), "--format", "html"]) == 0
    (tmp_path / "page.html").write_text(capsys.readouterr().out, encoding="utf-8")
    trouble, requests = [], []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    board, admire = page.locator(".board").all()

    def variants():
        return board.locator(".scores tbody td:nth-child(3)").all_inner_texts()

    assert variants() == ["hybrid_moe", "<b>few</b>", "finetune"]
    board.locator(".scores").get_by_role("button", name="IDIO-TONE").click()
    assert variants() == ["finetune", "hybrid_moe", "<b>few</b>"]
    board.locator(".scores").get_by_role("button", name="IDIO-TONE").click()
    assert variants() == ["hybrid_moe", "finetune", "<b>few</b>"]

    assert board.locator(".difference:visible").count() == 3
    board.get_by_label("Metric").select_option("idio_tone")
    assert board.locator(".differences tbody tr:visible").inner_text().split()[:3] == [
        "finetune",
        "hybrid_moe",
        "+0.300",
    ]

    assert board.locator("article").count() == 20
    board.get_by_role("button", name="Show more").click()
    assert board.locator("article").count() == 30
    board.get_by_role("searchbox").fill(IDIOMS["th"][:4])
    assert board.locator("article .text").all_inner_texts() == [IDIOMS["th"]] * 10
    assert f"{AWKWARD} 2" in board.locator("article").first.inner_text()
    assert board.locator(".shares").count() == 3

    gold, predicted = (order.locator("img").all() for order in admire.locator("article").first.locator(".order").all())
    sources = [[picture.get_attribute("src") for picture in order] for order in (gold, predicted)]
    assert len(set(sources[0])) == 5 and sources[0] == sources[1][::-1]
    assert page.locator(".sweep tbody tr").first.inner_text().split() == ["4", "0.7000", "done"]

    assert page.locator(".curves img").count() == 2
    page.wait_for_function("() => [...document.images].every(image => image.complete && image.naturalWidth > 0)")
    assert page.title() == "idiomgrid leaderboard"
    assert trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
