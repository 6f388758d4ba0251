"""Every Eval Ever's format for sharing results, as JSON Lines with one record for each row.

Records are meant to be published, so they hold no path of this machine and no address of a model's server.
"""

import json
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from idiomgrid.engine.scoring.significance import ALPHA, interval_method
from idiomgrid.report.board import Board
from idiomgrid.report.document import Report
from idiomgrid.report.identity import made_with
from idiomgrid.report.naming import set_name, slug
from idiomgrid.report.rows import Row
from idiomgrid.spec.base import digest
from idiomgrid.spec.benchmark import OUTSIDE

SCHEMA_VERSION = "0.3.0"
_TOKEN_LIMITS = ("generation.max_new_tokens", "endpoint.max_tokens", "sampling.max_tokens")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.:-]*")
_HUB_DATA = re.compile(r"hf://datasets/([^/]+/[^/@]+)")


def as_eee(report: Report) -> str:
    now = f"{time.time():.0f}"
    records = [_record(board, row, now) for board in report.boards for _, row in board.ranking]
    # In ASCII, since readers of JSON Lines may break a line at any of Unicode's separators.
    return "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)


def _record(board: Board, row: Row, now: str) -> dict[str, Any]:
    model, versions = _model(row), row.record.origin.versions if row.record.origin else {}
    # One model may have several rows on a benchmark: variants, prompts, samples and judges.
    own = digest([row.results[0].row_key, row.signature(board.headline)])[:8]
    return {
        "schema_version": SCHEMA_VERSION,
        "evaluation_id": f"{slug(row.record.benchmark)}-{own}/{model['id']}/{now}",
        "evaluation_timestamp": f"{row.first_run:.0f}",
        "retrieved_timestamp": now,
        "source_metadata": {
            "source_name": "idiomgrid",
            "source_type": "evaluation_run",
            "source_organization_name": "unknown",
            "evaluator_relationship": "other",
        },
        "eval_library": {
            "name": "idiomgrid",
            "version": versions.get("idiomgrid", "unknown"),
            "additional_details": {name: number for name, number in versions.items() if name != "idiomgrid"},
        },
        "model_info": model,
        "evaluation_results": [
            _result(board, row, key) for key in sorted(row.scores, key=lambda key: key != board.headline)
        ],
    }


def _model(row: Row) -> dict[str, Any]:
    """A model that was trained here gets an id of its own, so that its scores are not filed under its base model."""
    record = row.record
    entry = record.origin.benchmark["models"][0] if record.origin else {}
    given = entry.get("id", record.model)
    base = given if _HUB_ID.fullmatch(given) else f"unspecified/{_file_name(record.model)}"
    is_trained = bool(row.results[0].model_steps("train"))
    is_hosted = bool(entry.get("base_url"))
    is_local = not is_hosted and record.variant != OUTSIDE and entry.get("engine") in (None, "transformers", "vllm")
    is_on_hub = is_local and base == given and not is_trained
    details = {
        # An endpoint may be a provider's or the user's own.
        "deployment_type": "self_deployed" if is_local and entry else "unknown",
        "model_availability": "open_weights" if is_on_hub else "unknown",
        "base_model": base if is_trained else None,
        "revision": record.revisions.get(given),
        "variant": record.variant,
        "method": record.method,
        "seeds": row.seeds,
    }
    return {
        "name": f"{record.model} {record.variant}" if is_trained else record.model,
        "id": f"local/{_file_name(f'{record.model}-{record.variant}')}" if is_trained else base,
        "additional_details": _as_texts(details),
    }


def _file_name(name: str) -> str:
    """The format's archive keeps a folder for each model."""
    return re.sub(r"[^\w.-]+", "-", name).strip("-.") or "model"


def _result(board: Board, row: Row, key: str) -> dict[str, Any]:
    metric, score = row.description(key), row.scores[key]
    low, high = metric.range
    uncertainty: dict[str, Any] = {"num_samples": score.items}
    if score.bounds:
        uncertainty["confidence_interval"] = {
            "lower": score.bounds[0],
            "upper": score.bounds[1],
            "confidence_level": 1 - ALPHA,
            "method": interval_method(metric),
        }
    details = {
        "headline": key == board.headline,
        "floor": score.floor and score.floor.value,
        "floor_baseline": score.floor and score.floor.baseline,
        "above_floor": score.above_floor,
        "sd_over_seeds": score.spread,
        "coverage": score.coverage,
        "reliable": score.reliable,
        "outdated": score.outdated,
        "unread_replies": row.unread if row.replies else None,
        "warnings": "; ".join(row.warnings) or None,
    }
    return {
        "evaluation_result_id": key,
        "evaluation_name": row.record.benchmark,
        "source_data": _data(row),
        "metric_config": {
            "evaluation_description": metric.meaning or metric.label,
            "metric_id": "accuracy" if key == "accuracy" else f"idiomgrid.{key}",
            "metric_name": metric.label,
            "lower_is_better": not metric.higher_is_better,
            "score_type": "continuous",
            "min_score": "-Infinity" if low is None else low,
            "max_score": "Infinity" if high is None else high,
        },
        # Rounded, since a sum of shares may pass the end of its range by the last bit.
        "score_details": {"score": round(score.value, 12), "details": _as_texts(details), "uncertainty": uncertainty},
        "generation_config": _generation(row),
    }


def _data(row: Row) -> dict[str, Any]:
    data = row.record.data
    location = (data and data.location) or ""
    details = {"sample": row.results[0].data, "digest": row.record.data_hash, "protocol": data and data.our_protocol}
    found = {"dataset_name": set_name(row.record), "additional_details": _as_texts(details)}
    address, hub = urlsplit(location), _HUB_DATA.match(location)
    if hub:
        return found | {"source_type": "hf_dataset", "hf_repo": hub[1], "samples_number": row.summary.items}
    # A login or a query in an address may be a secret.
    if address.scheme in ("http", "https") and not (address.username or address.query):
        return found | {"source_type": "url", "url": [location]}
    return found | {"source_type": "other"}


def _generation(row: Row) -> dict[str, Any]:
    settings = made_with(row.record)

    prompt = settings.get("prompt")
    limits = [value for name, value in settings.items() if name in _TOKEN_LIMITS]
    entry = row.record.origin.benchmark["models"][0] if row.record.origin else {}
    arguments = {
        "prompt_template": "\n\n".join(prompt) if isinstance(prompt, list) else prompt,
        # A row that is scored by likelihoods generates nothing, and has neither of these.
        "max_tokens": limits[0] if limits else None,
        "temperature": entry.get("temperature", 0.0) if limits and entry else None,
    }
    details = {"system_prompt": settings.get("system_prompt"), "shots": settings.get("shots.count", 0)}
    return {
        "generation_args": {name: value for name, value in arguments.items() if value is not None},
        "additional_details": _as_texts(details),
    }


def _as_texts(details: Mapping[str, Any]) -> dict[str, str]:
    """The format takes no other values among its details."""
    given = {name: value for name, value in details.items() if value is not None}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
