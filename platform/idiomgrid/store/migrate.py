"""All that is known of older stores. Nothing here writes to one, and nothing here runs a plug-in.

| release | manifests | lacks |
| --- | --- | --- |
| 0e3d074 | format 1 | Recipes in its cells, and descriptions in its scores |
| f10e343 | format 1 | Each metric's picks in the scores of a choice |
| 9da3074 | format 2 | |

An older artifact may hold a result that has since been corrected. Such results are recognised here from what was
stored, by rules that never change. Scoring again is free, so a doubtful score is marked; a training is marked only
where its curve shows the fault.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import regex

from idiomgrid.errors import InputError
from idiomgrid.spec.yaml_text import parse_yaml
from idiomgrid.store.cells import CellRecord, read_cells
from idiomgrid.store.manifests import DamagedArtifactError, Manifest, StoreReader

Row = dict[str, Any]

# Artifacts that a run must make again


def is_outdated(store: StoreReader, manifest: Manifest) -> bool:
    """Whether a run must make this artifact again, though its key is still the right one."""
    if manifest.format == 1 and _is_choice_score(manifest):
        return True  # It lacks each metric's picks, even where it is sound.
    if manifest.format <= 2 and manifest.recipe.get("name") == "picture features" and not manifest.sizes:
        return True  # Only six families' features were cached, and the others got an empty cache.
    return _is_wrong(store, manifest)


def _is_choice_score(manifest: Manifest) -> bool:
    return manifest.recipe.get("name") == "scores" and manifest.recipe["settings"].get("task") == "choice"


def _is_wrong(store: StoreReader, manifest: Manifest) -> bool:
    if manifest.format > 2:
        return False
    if manifest.key.startswith("train"):
        return _kept_a_collapsed_epoch(store, manifest) or (manifest.format == 1 and _diverged(store, manifest))
    for source in _inputs(store, manifest, "train", "predict"):
        # A newer input has replaced the one that this was made from.
        if source.format > manifest.format or _is_wrong(store, source):
            return True
    if _skipped_part_of_model(manifest):
        return True
    if manifest.format > 1:
        return False
    return _misread_endpoint(store, manifest) or _misprompted(store, manifest) or _holds_reasoning(store, manifest)


def _skipped_part_of_model(manifest: Manifest) -> bool:
    """These models were given embeddings in place of tokens, and then leave out a part of their computation."""
    backbone = manifest.meta.get("settings", {}).get("architecture", {}).get("backbone")
    if not (backbone and manifest.key.startswith("predict")):
        return False
    return _model_type(backbone["id"], backbone["revision"]) in ("falcon_h1", "gemma3n_text")


_NEARLY_BLIND = 0.95


def _kept_a_collapsed_epoch(store: StoreReader, manifest: Manifest) -> bool:
    """A ranker's best epoch was the one of least loss. That was wrong where no epoch beat a constant scorer's loss."""
    settings = manifest.recipe.get("settings", {})
    if settings.get("training", {}).get("keep") != "best":
        return False
    if "margin" in settings:
        blind_loss = settings["margin"]
    elif manifest.recipe["name"] == "cross-encoder":
        questions = [
            one for data in _inputs(store, manifest, "data") for one in _column(store, data, "records", "options")
        ]
        blind_loss = fmean(math.log(len(options)) for options in questions) if questions else math.inf
    else:
        return False
    losses = [point["validation_loss"] for point in _curve(store, manifest) if "validation_loss" in point]
    return len(losses) > 1 and min(losses) >= _NEARLY_BLIND * blind_loss


def _diverged(store: StoreReader, manifest: Manifest) -> bool:
    """The last update went unchecked, but Adam moves every weight by about the learning rate."""
    training, curve = manifest.recipe.get("settings", {}).get("training"), _curve(store, manifest)
    if not (training and curve):
        return False
    bound = 2 * abs(curve[0]["loss"]) + 1
    kept = curve if training["keep"] == "best" else curve[-1:]
    if any(point.get("validation_loss", math.inf) <= bound for point in kept):
        return False
    return training["learning_rate"] >= 1 or min(point["loss"] for point in curve[-3:]) > bound


def _misread_endpoint(store: StoreReader, manifest: Manifest) -> bool:
    """A missing answer was kept as a blank, and reasoning could use up the answer's allowance."""
    if not manifest.key.startswith("predict") or "endpoint" not in manifest.recipe.get("settings", {}):
        return False
    blank = any(not text.strip() for text in _replies(store, manifest))
    return blank or manifest.meta.get("diagnostics", {}).get("cut_off_share", 0) > 0


_REASONING_TAG = re.compile(r"</?think(?:ing)?>|\[/?THINK\]")


def _holds_reasoning(store: StoreReader, manifest: Manifest) -> bool:
    return manifest.key.startswith("predict") and any(map(_REASONING_TAG.search, _replies(store, manifest)))


def _replies(store: StoreReader, manifest: Manifest) -> list[str]:
    """All that a model wrote in a predict step. Empty where the step holds numbers."""
    name = manifest.recipe.get("name", "")
    if name == "letters":
        return [reply for pair in _column(store, manifest, "predictions", "replies") for reply in pair]
    if name in ("replies", "replies of all prompts", "letters of all prompts"):
        return [trial["reply"] for trials in _column(store, manifest, "predictions", "trials") for trial in trials]
    if name in ("predictions", "outside predictions"):
        return [text for text in _column(store, manifest, "predictions", "prediction") if isinstance(text, str)]
    return []


_TAKES_NO_SPACE = regex.compile(
    r"[\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}、。，：；！？]\Z"
)


def _misprompted(store: StoreReader, manifest: Manifest) -> bool:
    """The model answered inside a block that its template had opened, or its options followed a wrong space."""
    settings = manifest.meta.get("settings", {})
    if not manifest.key.startswith(("predict", "score")) or "prompt" not in settings or "architecture" not in settings:
        return False
    backbone, layout = settings["architecture"]["backbone"], settings["architecture"].get("layout") or {}
    template = _chat_template(backbone["id"], backbone["revision"]) if layout.get("chat", True) else ""
    if template:
        opening = template.rpartition("add_generation_prompt")[2]
        return "<think>" in opening and "</think>" not in opening
    if manifest.recipe["name"] != "likelihoods" or template is None:
        return False
    endings = [settings["prompt"]]
    last_field = re.search(r"\{(\w+)\}\Z", settings["prompt"])
    if last_field:
        field = "context" if last_field[1] == "text" else last_field[1]
        endings = [text for data in _inputs(store, manifest, "data") for text in _column(store, data, "records", field)]
    return any(isinstance(text, str) and _TAKES_NO_SPACE.search(text) for text in endings)


@lru_cache
def _chat_template(model: str, revision: str | None) -> str | None:
    """Empty if the model has none, and None if its files are not on this machine."""
    found = None
    for name in ("chat_template.jinja", "chat_template.json", "tokenizer_config.json"):
        with suppress(OSError, ValueError):
            text = _model_file(model, revision, name)
            found = found or (text if name.endswith("jinja") else str(json.loads(text).get("chat_template") or ""))
    return found


@lru_cache
def _model_type(model: str, revision: str | None) -> str | None:
    """None if the model's files are not on this machine."""
    with suppress(OSError, ValueError):
        return json.loads(_model_file(model, revision, "config.json")).get("model_type")
    return None


def _model_file(model: str, revision: str | None, name: str) -> str:
    """Raises OSError if it is not on this machine."""
    from huggingface_hub import try_to_load_from_cache

    is_local = Path(model).is_absolute()
    file = str(Path(model, name)) if is_local else try_to_load_from_cache(model, name, revision=revision)
    if not isinstance(file, str):
        raise FileNotFoundError(name)
    return Path(file).read_text(encoding="utf-8")


# Scores


def summary(store: StoreReader, manifest: Manifest) -> Row:
    """A score's summary as it is written today, with `outdated` naming the metrics whose values were wrong."""
    if manifest.format > 2:
        return manifest.meta
    meta = _summary_of_format_1(store, manifest) if manifest.format == 1 else dict(manifest.meta)
    keys = list(meta["signatures"])
    if _is_wrong(store, manifest) or _stale_baselines(store, manifest) or _misread_choice(store, manifest):
        meta["outdated"] = keys
    elif _is_choice_score(manifest):
        # A user's metric was given another pick than the headline's, and had no floor.
        meta["outdated"] = [key for key in keys if key not in _CHOICE_METRICS]
    return meta


def _summary_of_format_1(store: StoreReader, manifest: Manifest) -> Row:
    meta, keys = dict(manifest.meta), list(manifest.meta["signatures"])
    if "descriptions" not in meta:
        described, calibration = _first_descriptions(), meta["calibration"]
        meta |= {
            "format": 0,
            "descriptions": {key: described[key] for key in keys},
            "omitted_labels": {key: described[key]["label"] for key in meta["omitted"]},
            "headline": next((key for key in ("top1", "accuracy", "rougeL", *keys) if key in keys), ""),
            "unreliable": ["idio_tone"] if calibration and not calibration["reliable"] else [],
            "outdated": _corrected_after_0e3d074(store, manifest),
        }
    for key in meta["descriptions"].keys() & {"bertscore", "iv_meaning", "iv_visual"}:
        meta["descriptions"] = meta["descriptions"] | {key: meta["descriptions"][key] | {"smooth": True}}
    if "top1" in keys:
        meta.setdefault("parts", {"sense": (), "seen": ("seen compound", "seen candidate", "unseen")})
    if _is_choice_score(manifest):
        renamed = re.compile(r"\A(?:likelihood:summed|given)\|")
        meta["signatures"] = {key: renamed.sub("highest|", text) for key, text in meta["signatures"].items()}
    return meta


@lru_cache
def _first_descriptions() -> dict[str, Row]:
    """Of the metrics that 0e3d074 had, by key."""
    return json.loads(Path(__file__).with_name("first_metrics.json").read_bytes())


def _stale_baselines(store: StoreReader, manifest: Manifest) -> bool:
    """A plug-in task's baselines outlasted an edit of its gold."""
    task = manifest.recipe.get("settings", {}).get("task")
    if manifest.format > 1 or task in (None, "explain", "entail", "choice", "admire"):
        return False
    stored = (_by_id(store, one, "baselines", "answer.gold") for one in _inputs(store, manifest, "score"))
    return any(golds and golds != _by_id(store, manifest, "items", "gold") for golds in stored)


_CHOICE_METRICS = {
    *("accuracy", "accuracy_norm", "accuracy_mean", "accuracy_pmi"),
    *("circular_accuracy", "pair_accuracy", "macro_f1", "macro_f1_pmi"),
}
_PICTURE = re.compile(r"\.(?:png|jpe?g|webp|gif|bmp)\Z", re.IGNORECASE)
_NAMES_OTHER_OPTIONS = re.compile(
    r"(?i:\b(?:all|none|both|neither) of (?:the above|these)\W*$)|\b[A-E]\)? (?:and|or|nor) \(?[A-E]\b"
    r"|उपरोक्त|उपर्युक्त|উপরের (?:সব|কোন)|ทุกข้อ|ไม่มีข้อ"
)
_LONE_CAPITAL = re.compile(r"(?<![A-Za-z])(?!I[ ']|A [a-z]+ )[A-Z](?![A-Za-z])")
_OWN_LANGUAGE_DENIAL = re.compile("नहीं|गलत|নয়|ভুল|ไม่|ผิด")


def _misread_choice(store: StoreReader, manifest: Manifest) -> bool:
    """Pictures were chosen by their file names, "Both A and B" was moved, or a reply may now be read otherwise."""
    if not _is_choice_score(manifest):
        return False
    sources = _inputs(store, manifest, "predict")
    if manifest.format > 1 and not any(_shows_letters(store, source) for source in sources):
        return False
    questions = _column(store, manifest, "items", "gold.options")
    if manifest.format == 1 and any(all(map(_PICTURE.search, options)) for options in questions):
        return True
    options = {option for question in questions for option in question}
    for source in sources:
        is_ours = source.recipe["name"] != "outside predictions"
        if is_ours and _shows_letters(store, source) and any(map(_NAMES_OTHER_OPTIONS.search, options)):
            return True
        replies = set(_replies(store, source)) - options
        if any(_may_be_misread(reply) for reply in replies):
            return True
        if any(reply.strip() for reply in replies) and _has_unread_replies(store, source, manifest):
            return True
    return False


def _shows_letters(store: StoreReader, predictions: Manifest) -> bool:
    """Whether the options stood in the prompt, so that a model could reply with a letter."""
    name, settings = predictions.recipe["name"], predictions.recipe["settings"]
    if name.startswith(("letters", "replies", "outside")) or settings.get("protocol", {}).get("rotates"):
        return True
    return any(_shows_letters(store, part) for part in _inputs(store, predictions, "predict"))


def _may_be_misread(reply: str) -> bool:
    """The last letter that a reply named was taken for its pick, and only English denials were known."""
    letters = set(_LONE_CAPITAL.findall(reply))
    return len(letters) > 1 or bool(letters and _OWN_LANGUAGE_DENIAL.search(reply))


def _has_unread_replies(store: StoreReader, predictions: Manifest, score: Manifest) -> bool:
    if any(None in picks for picks in _column(store, predictions, "predictions", "picks")):
        return True
    return any("(no option)" in text for text in _column(store, score, "items", "prediction"))


_LABEL = r"(?:entail|contradict)\w*"
_OPENING_LABEL = re.compile(rf"[\W_]*(?:(?:label|answer)[\W_]+)?{_LABEL}[\s.,:;!*_\-–—]*", re.IGNORECASE)
_CLOSING_LABEL = re.compile(rf"{_LABEL}\W*$", re.IGNORECASE | re.MULTILINE)
_HAS_A_PLAIN_FORM = re.compile("[‘’‛ʼ´′\uff01-\uffe6\u0307]")
_OF_OUR_SCRIPTS = regex.compile(r"[\p{Devanagari}\p{Bengali}\p{Thai}]")
_INVISIBLE = regex.compile(r"[\x00-\x08\x0e-\x1b\x7f\p{Cf}]")


def _corrected_after_0e3d074(store: StoreReader, manifest: Manifest) -> list[str]:
    """BERTScore lacked its prefix space, some spellings were unequal, and a label had to come first."""
    keys = list(manifest.meta["signatures"])
    if "top1" in keys:
        return []
    golds, predictions = (_column(store, manifest, "items", name) for name in ("gold", "prediction"))
    # The manifest does not name the task, but only a claim's gold opens with a label.
    is_entailment = all(gold.startswith(("Entailment. ", "Contradiction. ")) for gold in golds)
    if is_entailment and any(_CLOSING_LABEL.search(text) and not _OPENING_LABEL.match(text) for text in predictions):
        return keys
    pairs = list(zip(golds, predictions, strict=True))
    corrected = ["bertscore"]
    if any(_spelt_differently(*pair) or _invisible_in_shared_words(*pair) for pair in pairs):
        corrected += ["rouge", "bleu", "chrf", "iv_literal"]
    if any(_INVISIBLE.search(gold + prediction) for gold, prediction in pairs):
        corrected += ["chrf"]
    return [key for key in keys if key.startswith(tuple(corrected)) or key in ("iv", "iv_meaning")]


def _spelt_differently(gold: str, prediction: str) -> bool:
    """Whether the texts may have two spellings of what is now read as one character."""
    if _HAS_A_PLAIN_FORM.search(gold + prediction):
        return True
    return gold != prediction and bool(_OF_OUR_SCRIPTS.search(gold) and _OF_OUR_SCRIPTS.search(prediction))


def _invisible_in_shared_words(gold: str, prediction: str) -> bool:
    """Whether the texts have invisible characters, which are now left out, and any word in common that they affect."""

    def shared(first: str, second: str) -> set[str]:
        return set(re.findall(r"\w+", first.lower())) & set(re.findall(r"\w+", second.lower()))

    if not _INVISIBLE.search(gold + prediction):
        return False
    return bool(shared(gold, prediction) or shared(_INVISIBLE.sub("", gold), _INVISIBLE.sub("", prediction)))


def added_columns(store: StoreReader, manifest: Manifest) -> dict[str, pa.Array]:
    """What an old score's items lack or have wrong, in the order of their ids."""
    if manifest.format > 1:
        return {}
    if "descriptions" not in manifest.meta:
        return _gold_columns(store, manifest)
    if _is_choice_score(manifest) and manifest.meta["signatures"].keys() & {"accuracy_norm", "accuracy_mean"}:
        return _pick_columns(store, manifest)
    return {}


def _gold_columns(store: StoreReader, manifest: Manifest) -> dict[str, pa.Array]:
    """0e3d074 kept the records' fields in the data alone."""
    data = store.required(manifest.recipe["inputs"]["data"])
    records = _table(store, data, "records")
    if records is None:
        raise DamagedArtifactError(f"{store.files.shown(data.folder)} is damaged; `idiomgrid run` makes it again")
    places = {id_: place for place, id_ in enumerate(records["id"].to_pylist())}
    records = records.take([places[id_] for id_ in sorted(_column(store, manifest, "items", "id"))])
    fields = [name for name in records.column_names if name not in ("id", "language", "split")]
    return {f"gold.{name}": records[name].combine_chunks() for name in fields}


def _pick_columns(store: StoreReader, manifest: Manifest) -> dict[str, pa.Array]:
    """f10e343 showed the pick by summed likelihood, whichever rule a metric had scored."""
    options = dict(sorted(_by_id(store, manifest, "items", "gold.options").items()))
    columns = {}
    for source in _inputs(store, manifest, "predict"):
        summed = _by_id(store, source, "predictions", "log_probability")
        if not summed:
            continue
        by_token = _by_id(store, source, "predictions", "mean_log_probability")
        by_character = {
            id_: [value / len(text) for value, text in zip(summed[id_], options[id_], strict=True)] for id_ in summed
        }
        for key in manifest.meta["signatures"]:
            values = {"accuracy_norm": by_character, "accuracy_mean": by_token}.get(key, summed)
            columns[f"prediction.{key}"] = pa.array([_highest(values[id_], each) for id_, each in options.items()])
        columns["prediction"] = columns[f"prediction.{manifest.meta['headline']}"]
    return columns


def _highest(values: Sequence[float], options: Sequence[str]) -> str:
    return options[values.index(max(values))] if values.count(max(values)) == 1 else "(a tie)"


# Cells and sweeps

_SCORING_SETTINGS = ("metrics", "split", "notes", "bertscore", "clip", "judges", "which")


def prediction_settings(record: CellRecord) -> Iterator[tuple[str, Any]]:
    """The settings that decided the predictions of a cell without recipes, which mixes them with those of scoring."""
    if record.recipes:
        return
    for name, value in record.settings.items():
        if name == "prompt":  # The digests of the judges' prompts are listed with it.
            prompts = value if isinstance(value, list) else [value]
            yield from ((name, prompt) for prompt in prompts if not re.fullmatch("[0-9a-f]{8,}", prompt))
        elif name.partition(".")[0] not in _SCORING_SETTINGS:
            yield name, value


def recipes(store: StoreReader, record: CellRecord) -> dict[str, Row]:
    """The recipes of the steps that made a cell's predictions, by key. One that is lost is empty."""
    if record.recipes:
        return record.recipes
    found = {}
    for key in record.artifacts("train") + record.artifacts("predict"):
        manifest = store.manifest(key)
        found[key] = manifest.recipe if manifest else {}
    read = {key for recipe in found.values() for key in recipe.get("inputs", {}).values()}
    return found | {key: {"settings": {}} for key in record.artifacts("encode") if key in read}


def run_tag(record: CellRecord) -> str | None:
    """The id by which MLflow knows a cell without recipes."""
    return None if record.recipes else record.id


def was_asked_for_letters(store: StoreReader, base_url: str, model: str, revision: str | None) -> bool:
    """Whether an endpoint has rows from before a store noted if it gives likelihoods. Its rows keep their protocol."""
    address = {"endpoint.base_url": base_url, "endpoint.model": model, "endpoint.revision": revision}
    for cell in read_cells(store):
        if all(cell.settings.get(name) == value for name, value in address.items()):
            manifests = filter(None, map(store.manifest, cell.artifacts("predict")))
            if any(manifest.recipe["name"] == "letters" for manifest in manifests):
                return True
    return False


def sweep_winner(store: StoreReader, folder: str, trials: Sequence[Mapping[str, Any]]) -> int | None:
    """The winner of a sweep that kept only best.yaml: the one trial whose dotted settings agree with it."""
    path = f"{folder}/best.yaml"
    try:
        best = _leaves(parse_yaml((store.files.read(path) or b"{}").decode(errors="replace"), path), ())
    except InputError:
        store.warn_of_damage(path, "`idiomgrid sweep` writes it again")
        return None
    agreements = [[trial[name] == best[name] for name in trial.keys() & best.keys()] for trial in trials]
    winners = [place for place, agrees in enumerate(agreements) if agrees and all(agrees)]
    return winners[0] if len(winners) == 1 else None


def _leaves(value: Any, path: tuple[str, ...]) -> Row:
    if isinstance(value, dict):
        return {name: leaf for key, entry in value.items() for name, leaf in _leaves(entry, (*path, key)).items()}
    # Steps keep some settings under a shorter end of their names.
    return {".".join(path[start:]): value for start in range(len(path))}


# Data

KEPT_SPLITS = {
    1: "this store holds the data as idiomgrid 0.1 split or sampled it, and keeps to that, so that nothing is trained "
    "again; --set data.split_version=3 keeps near-duplicates in one split, and spreads a sample over more idioms",
    2: "this store holds the data as idiomgrid 0.2 split or sampled it, and keeps to that, so that nothing is trained "
    "again; --set data.split_version=3 gives the same split whatever the files and pictures are named",
}
"""What a user is told, for each older `data.split_version` that a store may hold."""


def has_used(store: StoreReader, key: str) -> bool:
    """Whether data was once imported under this key. It may have been deleted, and its cells kept."""
    cells = (store.files.read(f"cells/{name}") or b"" for name in store.files.names("cells"))
    return key in store.files.names("artifacts") or any(key.encode() in cell for cell in cells)


def possible_orders(store: StoreReader, ids: Sequence[str]) -> Iterator[list[str]]:
    """The orders in which a store may hold the records with these ids, the given one first.

    Records are now sorted by id. 0e3d074 kept a file's order of rows, on which the data's key depends.
    """
    in_order = sorted(ids)
    yield list(ids)
    yield in_order
    for key in store.files.names("artifacts"):
        manifest = store.manifest(key) if key.startswith("data-") else None
        stored = _column(store, manifest, "records", "id") if manifest else []
        if sorted(stored) == in_order:
            yield stored


# Reading single files, since opening an artifact would fetch all its pictures or weights


def _inputs(store: StoreReader, manifest: Manifest, *kinds: str) -> list[Manifest]:
    found = (store.manifest(key) for key in manifest.input_keys if key.startswith(kinds))
    return [source for source in found if source]


def _curve(store: StoreReader, manifest: Manifest) -> list[dict[str, float]]:
    try:
        return json.loads(store.files.read(f"{manifest.folder}/curve.json") or b"[]")
    except ValueError:
        return []


def _table(store: StoreReader, manifest: Manifest, file: str, columns: list[str] | None = None) -> pa.Table | None:
    """None if the file is absent or damaged."""
    if f"{file}.parquet" in manifest.sizes:
        with suppress(pa.ArrowException, OSError):
            content = pa.BufferReader(store.files.read(f"{manifest.folder}/{file}.parquet") or b"")
            return pq.ParquetFile(content).read(columns, use_threads=False)
    return None


def _column(store: StoreReader, manifest: Manifest, file: str, name: str) -> list[Any]:
    """Empty if it is absent or damaged."""
    table = _table(store, manifest, file, [name])
    return table[name].to_pylist() if table is not None and name in table.column_names else []


def _by_id(store: StoreReader, manifest: Manifest, file: str, name: str) -> dict[str, Any]:
    return dict(zip(_column(store, manifest, file, "id"), _column(store, manifest, file, name), strict=False))
