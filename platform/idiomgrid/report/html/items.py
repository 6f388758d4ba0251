"""The data behind the page's browser of items, by column, so that a large board stays small and quick."""

import base64
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from idiomgrid.data.pictures import open_picture
from idiomgrid.engine.scoring.stored import CALLS_COLUMN, GOLD_PREFIX
from idiomgrid.report.board import Board
from idiomgrid.report.identity import made_with
from idiomgrid.report.naming import language_name
from idiomgrid.report.results import OPTIONS, Result
from idiomgrid.report.rows import Row

MOST_ITEMS = 4000
MOST_ROWS = 24
MOST_PICTURES = 1000
MOST_FILTER_VALUES = 30
MOST_FILTER_WORDS, MOST_FILTER_LETTERS = 4, 40
_ADDRESS = re.compile(r"://|^www\.|/.*\.\w{2,4}$")
LONGEST_EXCHANGES = 1500
"""Characters of one item's calls and replies. `idiomgrid.items` has them whole."""
PIXELS = 60e6
"""Of all of a board's pictures together. The fewer there are, the larger each is."""
SHORTEST_SIDE, LONGEST_SIDE = 280, 800
ANSWER = f"{GOLD_PREFIX}answer"
"""In a choice, the gold option's index."""


def browser_data(board: Board) -> dict[str, Any]:
    """Each row's first seed. Of too many items, the worst, the most disputed and an even sample of the rest."""
    rows = [row for _, row in board.ranking[:MOST_ROWS]]
    # A row may have run on a copy of the data that lacks the pictures.
    first = max((row.results[0] for row in board.rows), key=lambda result: sum(map(bool, result.column("pictures"))))
    chosen = _most_informative(board, rows)
    shown = np.sort(chosen[:MOST_ITEMS])

    def of_shown(values: list[Any]) -> list[Any]:
        return [values[place] for place in shown]

    def answers(row: Row) -> dict[str, Any]:
        own, keys = row.results[0], [key for key in row.sources if key not in row.incomparable]
        picking = {key: row.source(key, own) for key in keys if OPTIONS in own.column_names}
        return {
            "label": board.label(row),
            "predictions": [] if picking else of_shown(own.column("prediction")),
            "picks": {key: of_shown(result.picks(key)) for key, result in picking.items() if result},
            "counted": own.counts_picks,
            "refusals": of_shown(own.column("refusal")) if "refusal" in own.column_names else [],
            "exchanges": of_shown(_exchanges(own)),
            "verdicts": [] if picking else of_shown(own.column("verdict")),
            "scores": {
                key: _item_scores(row, key)[shown].round(row.description(key).decimals).tolist() for key in keys
            },
        }

    pictures = [
        [*(own or ()), *(of_options or ())]
        for own, of_options in zip(*map(first.column, ("pictures", "option_pictures")), strict=True)
    ]
    names = list(dict.fromkeys(name for place in chosen[:MOST_ITEMS] for name in pictures[place]))
    side = int(np.clip(np.sqrt(PIXELS / max(len(names), 1)), SHORTEST_SIDE, LONGEST_SIDE))
    columns = {name: name for name in ("id", "language", "text", "gold", "pictures", "option_pictures")}
    limits = []
    if len(shown) < board.items:
        limits.append(f"{len(shown):,} of {board.items:,} items, the worst and most disputed among them")
    if len(rows) < len(board.rows):
        limits.append(f"the best {len(rows)} of {len(board.rows)} rows")
    if len(names) > MOST_PICTURES:
        limits.append(f"{MOST_PICTURES:,} of {len(names):,} pictures")
    if any(len(row.results) > 1 for row in rows):
        limits.append("each row's first seed")
    items = {name: of_shown(first.column(column)) for name, column in (columns | {"options": OPTIONS}).items()}
    items["answer"] = of_shown(first.column(ANSWER) if OPTIONS in first.column_names else [None] * board.items)
    return {
        "metrics": {
            key: {"label": metric.label, "decimals": metric.decimals, "sign": 1 if metric.higher_is_better else -1}
            for key, metric in board.metrics.items()
        },
        "items": items,
        "fields": {name: of_shown(values) for name, values in _asked_fields(first, rows).items()},
        "judged": any(metric.judged for metric in board.metrics.values()),
        "rows": list(map(answers, rows)),
        "filters": _filters(board, shown),
        "pictures": {name: _thumbnail(first.picture(name), side) for name in names[:MOST_PICTURES]},
        "limits": "; ".join(limits),
    }


def _asked_fields(items: Result, rows: list[Row]) -> dict[str, list[Any]]:
    """What an item asks about besides its text: the fields that a prompt names, and an expression within the text."""
    prompts = str([made_with(row.record).get("prompt") for row in rows])
    named = set(re.findall(r"\{([^{}]+)\}", prompts)) - {"options", "language"}
    texts, found = items.column("text"), {}
    for name, column in items.fields:
        if name not in (*named, "idiom"):
            continue
        values = [str(value or "") for value in items.column(column)]
        pairs = [(value, text) for value, text in zip(values, texts, strict=True) if value]
        # The text may be this very field, or list it, as in "Claim: ...".
        is_new = any(value != text and f": {value}" not in text for value, text in pairs)
        # An expression that no model was shown may be the answer, as it is to a rebus.
        was_shown = name in named or any(value.casefold() in text.casefold() for value, text in pairs)
        if is_new and was_shown:
            found["Expression" if name == "idiom" else name.capitalize()] = values
    return found


def _exchanges(result: Result) -> list[list[str]]:
    """For each item, the calls that a method made, or else the replies in which a pick was read, as text."""
    found = []
    for calls, replies in zip(result.column(CALLS_COLUMN), result.column("replies"), strict=True):
        texts = list(map(_call_text, calls)) if calls else replies or []
        room = max(LONGEST_EXCHANGES // max(len(texts), 1), 60)
        found.append([text if len(text) <= room else f"{text[: room // 2]} […] {text[-room // 2 :]}" for text in texts])
    return found


def _call_text(call: dict[str, Any]) -> str:
    if call["continuation"] is None:
        return f"{call['prompt']}\n→ {call['reply']}"
    return f"{call['prompt']}«{call['continuation']}»\n→ log-likelihood {call['log_likelihood']:.3f}"


def _item_scores(row: Row, key: str) -> np.ma.MaskedArray:
    """Of the seed whose predictions are shown."""
    result = row.source(key, row.results[0])
    return np.ma.masked_invalid(result.item_scores(key) if result else np.full(row.summary.items, np.nan))


def _most_informative(board: Board, rows: list[Row]) -> np.ndarray:
    """The places of all items: in turn the next worst, the next most disputed, and a random one."""
    sign = 1 if board.metrics[board.headline].higher_is_better else -1
    merits = np.ma.stack([sign * _item_scores(row, board.headline) for row in rows])
    orders = [
        merits.mean(0).argsort(kind="stable"),
        (merits.min(0) - merits.max(0)).argsort(kind="stable"),
        np.random.default_rng(0).permutation(board.items),
    ]
    return np.array(list(dict.fromkeys(np.stack(orders, 1).ravel().tolist())))


def _filters(board: Board, shown: np.ndarray) -> list[dict[str, Any]]:
    """For each column with a few values, the items that have each, as their gold data says."""
    found: list[dict[str, Any]] = []
    usual = board.newest.usual_breakdowns
    for by in sorted(board.breakdowns, key=lambda by: by not in usual):
        parts, column = board.places(by), board.breakdowns[by].breakdowns[by]
        if by == "language":
            parts = {language_name(code): places for code, places in parts.items()}
        elif column == ANSWER and OPTIONS in board.breakdowns[by].column_names:
            parts = {f"option {int(index) + 1}": places for index, places in parts.items()}
        few = len(parts) <= min(MOST_FILTER_VALUES, board.items // 2)
        if len(parts) > 1 and column != OPTIONS and (by in usual or (few and _are_labels(parts))):
            values = {name: np.flatnonzero(np.isin(shown, places)).tolist() for name, places in parts.items()}
            if all(other["values"] != values for other in found):
                label = f"Gold {by}" if by in board.newest.labels else by.capitalize()
                found.append({"name": by, "label": label, "values": values})
    return found


def _are_labels(values: Iterable[str]) -> bool:
    """Whether the values name kinds of items, and are not sentences, links or files."""
    return not any(
        len(value) > MOST_FILTER_LETTERS
        or len(value.split()) > MOST_FILTER_WORDS
        or value.endswith((".", "?", "!", "。", "।"))
        or _ADDRESS.search(value)
        for value in values
    )


def _thumbnail(path: Path, side: int) -> str:
    picture, output = open_picture(path), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(output, "JPEG", quality=70, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(output.getvalue()).decode()}"
