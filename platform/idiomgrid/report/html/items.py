"""The data behind the page's browser of items."""

import base64
import io
from pathlib import Path
from typing import Any

from idiomgrid.data.pictures import open_picture
from idiomgrid.metrics.registry import METRICS
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.results import Result

MOST_ITEMS = 1000
MOST_ROWS = 24
THUMBNAIL = (160, 160)


def browser_data(board: Board) -> dict[str, Any]:
    """Each row's first seed, for as many items and rows as keep the page small."""
    rows = [row for _, row in board.ranking[:MOST_ROWS]]
    first = rows[0].results[0]
    total = first.summary.items
    shown = range(0, total, -(-total // MOST_ITEMS))
    columns = {name: first.column(name) for name in ("id", "language", "text", "gold", "pictures", "tones", "sense")}
    outputs = [_outputs(row.results[0], board.headline) for row in rows]
    items: list[dict[str, Any]] = [
        {name: column[place] for name, column in columns.items()} | {"outputs": [output[place] for output in outputs]}
        for place in shown
    ]
    pictures = {name for item in items for name in item["pictures"] or ()}
    limits = [
        f"{len(shown)} of {total} items" if len(shown) < total else "",
        f"the best {len(rows)} of {len(board.rows)} rows" if len(rows) < len(board.rows) else "",
        "each row's first seed" if any(len(row.results) > 1 for row in rows) else "",
    ]
    return {
        "metric": METRICS[board.headline].label,
        "labels": [board.label(row) for row in rows],
        "items": items,
        "pictures": {name: _thumbnail(first.picture(name)) for name in sorted(pictures)},
        "limits": ", ".join(filter(None, limits)),
    }


def _outputs(result: Result, key: str) -> list[dict[str, Any]]:
    scores = [None if score is None else f"{score:.{METRICS[key].decimals}f}" for score in result.item_scores(key)]
    return [
        {"prediction": prediction, "verdict": verdict, "score": score}
        for prediction, verdict, score in zip(
            result.column("prediction"), result.column("verdict"), scores, strict=True
        )
    ]


def _thumbnail(path: Path) -> str:
    picture, output = open_picture(path), io.BytesIO()
    picture.thumbnail(THUMBNAIL)
    picture.save(output, "JPEG", quality=75, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(output.getvalue()).decode()}"
