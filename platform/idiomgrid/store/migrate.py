"""All that is known of older stores. Nothing here writes to one.

Release 0e3d074 kept no recipes in its cells, and no descriptions in its scores. It and f10e343 wrote manifests of
format 1, and only those can hold the wrong results that are recognised here.
"""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import regex

from idiomgrid.errors import InputError
from idiomgrid.spec.loading import parse_yaml

if TYPE_CHECKING:
    from idiomgrid.store.artifacts import Manifest, Store
    from idiomgrid.store.cells import CellRecord

Row = dict[str, Any]

_REASONING_TAG = re.compile(r"</?think(?:ing)?>|\[/?THINK\]")
_TAKES_NO_SPACE = regex.compile(
    r"[\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}、。，：；！？]\Z"
)
_PICTURE = re.compile(r"\.(?:png|jpe?g|webp|gif|bmp)\Z", re.IGNORECASE)
_OPENING_LABEL = re.compile(r"[\W_]*(?:(?:label|answer)[\W_]+)?(?:entail|contradict)\w*[\s.,:;!*_\-–—]*", re.IGNORECASE)
_BERTSCORES = ("bertscore", "iv", "iv_meaning")
_SCORING_SETTINGS = ("metrics", "split", "notes", "bertscore", "clip", "judges", "which")


class Today(NamedTuple):
    """How the higher layers read and score now."""

    metrics: Mapping[str, Any]
    answers: Callable[[Sequence[Any], Sequence[str]], Any]
    """What a metric is given, from records and their predictions."""
    canonical: Callable[[str], str]

    def measure(self, key: str, records: Sequence[Any], predictions: Sequence[str]) -> list[Any]:
        return list(self.metrics[key].statistics(self.answers(records, predictions)))


def is_outdated(store: "Store", manifest: "Manifest") -> bool:
    """Whether a run must make this artifact again. Old choice scores lack each metric's picks, even where sound."""
    return manifest.format == 1 and (_is_choice_score(manifest) or _is_wrong(store, manifest))


def _is_choice_score(manifest: "Manifest") -> bool:
    return manifest.recipe.get("name") == "scores" and manifest.recipe["settings"].get("task") == "choice"


def _inputs(store: "Store", manifest: "Manifest", *kinds: str) -> list["Manifest"]:
    keys = inputs.values() if isinstance(inputs := manifest.recipe.get("inputs"), dict) else ()
    return [found for key in keys if key.startswith(kinds) and (found := store.manifest(key))]


def _is_wrong(store: "Store", manifest: "Manifest") -> bool:
    """Of an old artifact. A newer input has replaced the one that it was made from."""
    if manifest.key.startswith("train"):
        return _diverged(store, manifest)
    sources = _inputs(store, manifest, "train", "predict")
    if any(source.format > 1 or _is_wrong(store, source) for source in sources):
        return True
    return _misread_endpoint(store, manifest) or _misprompted(store, manifest) or _holds_reasoning(store, manifest)


def _diverged(store: "Store", manifest: "Manifest") -> bool:
    """The last update went unchecked, but Adam moves every weight by about the learning rate."""
    training = manifest.recipe.get("settings", {}).get("training", {})
    with suppress(ValueError, LookupError, TypeError):
        curve = json.loads(store.files.read(f"{manifest.folder}/curve.json") or b"")
        bound, kept = 2 * abs(curve[0]["loss"]) + 1, curve if training["keep"] == "best" else curve[-1:]
        if any(point.get("validation_loss", math.inf) <= bound for point in kept):
            return False
        return training["learning_rate"] >= 1 or min(point["loss"] for point in curve[-3:]) > bound
    return False


def _misread_endpoint(store: "Store", manifest: "Manifest") -> bool:
    """A missing answer was kept as a blank, and reasoning could use up the answer's allowance."""
    if not manifest.key.startswith("predict") or "endpoint" not in manifest.recipe.get("settings", {}):
        return False
    blank = any(not text.strip() for text in _replies(store, manifest))
    return blank or manifest.meta.get("diagnostics", {}).get("cut_off_share", 0) > 0


def _holds_reasoning(store: "Store", manifest: "Manifest") -> bool:
    return manifest.key.startswith("predict") and any(map(_REASONING_TAG.search, _replies(store, manifest)))


def _replies(store: "Store", manifest: "Manifest") -> list[str]:
    name = manifest.recipe.get("name")
    if name == "letters":
        return [reply for pair in _column(store, manifest, "predictions", "replies") for reply in pair]
    texts = (
        _column(store, manifest, "predictions", "prediction") if name in ("predictions", "outside predictions") else []
    )
    return [text for text in texts if isinstance(text, str)]


def _misprompted(store: "Store", manifest: "Manifest") -> bool:
    """The model answered inside a block that its template had opened, or its options followed a wrong space."""
    settings = manifest.meta.get("settings", {})
    if not manifest.key.startswith(("predict", "score")) or "prompt" not in settings or "architecture" not in settings:
        return False
    backbone, layout = settings["architecture"]["backbone"], settings["architecture"].get("layout") or {}
    if template := layout.get("chat", True) and _chat_template(backbone["id"], backbone["revision"]):
        opening = template.rpartition("add_generation_prompt")[2]
        return "<think>" in opening and "</think>" not in opening
    if manifest.recipe["name"] != "likelihoods" or template is None:
        return False
    endings = [settings["prompt"]]
    if last := re.search(r"\{(\w+)\}\Z", settings["prompt"]):
        field = "context" if last[1] == "text" else last[1]
        endings = [text for data in _inputs(store, manifest, "data") for text in _column(store, data, "records", field)]
    return any(isinstance(text, str) and _TAKES_NO_SPACE.search(text) for text in endings)


@lru_cache
def _chat_template(model: str, revision: str | None) -> str | None:
    """Empty if the model has none, and None if its files are not on this machine."""
    from huggingface_hub import try_to_load_from_cache

    found = None
    for name in ("chat_template.jinja", "chat_template.json", "tokenizer_config.json"):
        with suppress(OSError, ValueError):
            local = Path(model).is_absolute()
            file = str(Path(model, name)) if local else try_to_load_from_cache(model, name, revision=revision)
            if isinstance(file, str):
                text = Path(file).read_text(encoding="utf-8")
                found = found or (text if name.endswith("jinja") else str(json.loads(text).get("chat_template") or ""))
    return found


def _column(store: "Store", manifest: "Manifest", file: str, name: str) -> list[Any]:
    """Read without opening the artifact, which would fetch all its pictures. Empty if it is absent or damaged."""
    if f"{file}.parquet" in manifest.sizes:
        with suppress(pa.ArrowException, OSError, KeyError):
            content = pa.BufferReader(store.files.read(f"{manifest.folder}/{file}.parquet") or b"")
            return pq.ParquetFile(content).read([name], use_threads=False)[name].to_pylist()
    return []


def _by_id(store: "Store", manifest: "Manifest", file: str, name: str) -> dict[str, Any]:
    return dict(zip(_column(store, manifest, file, "id"), _column(store, manifest, file, name), strict=False))


def summary(store: "Store", manifest: "Manifest", today: Today) -> Row:
    """A score's summary as it is written today, with `outdated` naming the metrics whose values were wrong."""
    if manifest.format > 1:
        return manifest.meta
    meta, keys = dict(manifest.meta), list(manifest.meta["signatures"])
    if "descriptions" not in meta:
        calibration = meta["calibration"]
        meta |= {
            "format": 0,
            "descriptions": {key: asdict(today.metrics[key].description) for key in keys},
            "omitted_labels": {key: today.metrics[key].label for key in meta["omitted"]},
            "headline": next((key for key in ("top1", "accuracy", "rougeL", *keys) if key in keys), ""),
            "unreliable": ["idio_tone"] if calibration and not calibration["reliable"] else [],
            "outdated": _corrected_metrics(store, manifest, today),
        }
    if _is_wrong(store, manifest) or _stale_baselines(store, manifest) or _misread_choice(store, manifest, today):
        meta["outdated"] = keys
    for key in meta["descriptions"].keys() & {"bertscore", "iv_meaning", "iv_visual"}:
        meta["descriptions"] = meta["descriptions"] | {key: meta["descriptions"][key] | {"smooth": True}}
    if "top1" in keys:
        meta.setdefault("parts", {"sense": (), "seen": ("seen compound", "seen candidate", "unseen")})
    if _is_choice_score(manifest):
        renamed = re.compile(r"\A(?:likelihood:summed|given)\|")
        meta["signatures"] = {key: renamed.sub("highest|", text) for key, text in meta["signatures"].items()}
    return meta


def _stale_baselines(store: "Store", manifest: "Manifest") -> bool:
    """A plug-in task's baselines outlasted an edit of its gold."""
    if manifest.recipe.get("settings", {}).get("task") in (None, "explain", "entail", "choice", "admire"):
        return False
    stored = (_by_id(store, one, "baselines", "answer.gold") for one in _inputs(store, manifest, "score"))
    return any(golds and golds != _by_id(store, manifest, "items", "gold") for golds in stored)


def _misread_choice(store: "Store", manifest: "Manifest", today: Today) -> bool:
    """Pictures were chosen by their file names, or a reply's letter is read otherwise now."""
    if not _is_choice_score(manifest):
        return False
    options = _by_id(store, manifest, "items", "gold.options")
    if any(all(map(_PICTURE.search, each)) for each in options.values()):
        return True
    sources = _inputs(store, manifest, "predict")
    for source in (one for one in sources if one.recipe["name"].startswith("letters")):
        picks, replies = (_by_id(store, source, "predictions", name) for name in ("picks", "replies"))
        for id_, each in options.items():
            # The options were shown in their order, and then reversed.
            for order, pick, reply in zip((1, -1), picks.get(id_, ()), replies.get(id_, ()), strict=False):
                place = today.metrics["choice/accuracy"].read_option(reply, each[::order])
                if pick != (None if place is None else range(len(each))[::order][place]):
                    return True
    return False


def _corrected_metrics(store: "Store", manifest: "Manifest", today: Today) -> list[str]:
    """Of 0e3d074. BERTScore lacked its prefix space, some spellings were unequal, and a label had to come first."""
    keys = list(manifest.meta["signatures"])
    golds, predictions, verdicts = (_column(store, manifest, "items", one) for one in ("gold", "prediction", "verdict"))
    if "top1" in keys:
        return []

    def respelt(text: str) -> bool:
        return today.canonical(text) != unicodedata.normalize("NFC", text)

    # The manifest does not name the task, but only a claim's gold opens with a label.
    if all(gold.startswith(("Entailment. ", "Contradiction. ")) for gold in golds):
        unread = [text for text in predictions if not _OPENING_LABEL.match(text)]
        for label in ("entailment", "contradiction"):
            if [1] in today.measure("accuracy", [SimpleNamespace(label=label)] * len(unread), unread):
                return keys
        golds = [gold.partition(". ")[2] for gold in golds]
        predictions = [text[found.end() :] if (found := _OPENING_LABEL.match(text)) else text for text in predictions]
    doubted = [place for place, pair in enumerate(zip(golds, predictions, strict=True)) if any(map(respelt, pair))]

    def differs(key: str) -> bool:
        if key == "iv_literal":  # It compares the verdict's first line with the gold's first part.
            return any(
                respelt((verdicts[at] or "").partition("\n")[0] + golds[at].partition("Meaning:")[0]) for at in doubted
            )
        if not (doubted and key.startswith(("rouge", "bleu", "chrf"))):
            return key in _BERTSCORES
        records = [SimpleNamespace(gold_texts=[golds[at]], scored_text=str) for at in doubted]
        stored = _column(store, manifest, "items", f"statistics.{key}")
        return today.measure(key, records, [predictions[at] for at in doubted]) != [stored[at] for at in doubted]

    return list(filter(differs, keys))


def added_columns(store: "Store", manifest: "Manifest") -> dict[str, pa.Array]:
    """What an old score's items lack or have wrong, in the order of their ids."""
    if manifest.format > 1:
        return {}
    if "descriptions" not in manifest.meta:
        ids = sorted(_column(store, manifest, "items", "id"))
        records = pq.read_table(store.open(manifest.recipe["inputs"]["data"]) / "records.parquet")
        places = {id_: place for place, id_ in enumerate(records["id"].to_pylist())}
        records = records.take([places[id_] for id_ in ids])
        fields = [name for name in records.column_names if name not in ("id", "language", "split")]
        return {f"gold.{name}": records[name].combine_chunks() for name in fields}
    columns = {}
    if _is_choice_score(manifest) and manifest.meta["signatures"].keys() & {"accuracy_norm", "accuracy_mean"}:
        options = dict(sorted(_by_id(store, manifest, "items", "gold.options").items()))
        for source in _inputs(store, manifest, "predict"):
            summed, mean = (_by_id(store, source, "predictions", f"{one}log_probability") for one in ("", "mean_"))
            norm = {
                id_: [value / len(text) for value, text in zip(summed[id_], options[id_], strict=True)]
                for id_ in summed
            }
            for key in manifest.meta["signatures"] if summed else ():
                values = {"accuracy_norm": norm, "accuracy_mean": mean}.get(key, summed)
                columns[f"prediction.{key}"] = pa.array([_highest(values[id_], each) for id_, each in options.items()])
        columns |= {"prediction": columns[f"prediction.{manifest.meta['headline']}"]} if columns else {}
    return columns


def _highest(values: Sequence[float], options: Sequence[str]) -> str:
    return options[values.index(max(values))] if values.count(max(values)) == 1 else "(a tie)"


def prediction_settings(record: "CellRecord") -> Iterator[tuple[str, Any]]:
    """For a cell without recipes, whose settings mix those of scoring with the model's."""
    for name, value in () if record.recipes else record.settings.items():
        if name == "prompt":  # The digests of the judges' prompts are listed with it.
            prompts = value if isinstance(value, list) else [value]
            yield from ((name, prompt) for prompt in prompts if not re.fullmatch("[0-9a-f]{8,}", prompt))
        elif name.partition(".")[0] not in _SCORING_SETTINGS:
            yield name, value


def recipes(store: "Store", record: "CellRecord") -> dict[str, Row]:
    """Of the steps that made a cell's predictions, by key. One that is lost is empty."""
    if record.recipes:
        return record.recipes
    keys = record.artifacts("train") + record.artifacts("predict")
    found = {key: manifest.recipe if (manifest := store.manifest(key)) else {} for key in keys}
    read = {key for recipe in found.values() for key in recipe.get("inputs", {}).values()}
    return found | {key: {"settings": {}} for key in record.artifacts("encode") if key in read}


def run_tag(record: "CellRecord") -> str | None:
    """The id by which MLflow knows a cell without recipes."""
    return None if record.recipes else record.id


def sweep_winner(store: "Store", folder: str, trials: Sequence[Mapping[str, Any]]) -> int | None:
    """Of a sweep that kept only best.yaml: the one trial whose dotted settings agree with it."""

    def leaves(value: Any, path: tuple[str, ...]) -> Row:
        if isinstance(value, dict):
            return {name: leaf for key, entry in value.items() for name, leaf in leaves(entry, (*path, key)).items()}
        # Steps keep some settings under a shorter end of their names.
        return {".".join(path[start:]): value for start in range(len(path))}

    path = f"{folder}/best.yaml"
    try:
        best = leaves(parse_yaml((store.files.read(path) or b"{}").decode(errors="replace"), path), ())
    except InputError:
        store.warn_of_damage(path, "`idiomgrid sweep` writes it again")
        return None
    agreements = [[trial[name] == best[name] for name in trial.keys() & best.keys()] for trial in trials]
    winners = [place for place, agrees in enumerate(agreements) if agrees and all(agrees)]
    return winners[0] if len(winners) == 1 else None


def has_used(store: "Store", key: str) -> bool:
    """Whether data was once imported under this key. It may have been deleted, and its cells kept."""
    cells = (store.files.read(f"cells/{name}") or b"" for name in store.files.names("cells"))
    return key in store.files.names("artifacts") or any(key.encode() in cell for cell in cells)


def stored_orders(store: "Store") -> Iterator[tuple[str, list[str]]]:
    """Each data artifact's key and ids. 0e3d074 kept a file's order of rows, on which that key depends."""
    for key in store.files.names("artifacts"):
        if key.startswith("data-") and (manifest := store.manifest(key)):
            yield key, _column(store, manifest, "records", "id")
