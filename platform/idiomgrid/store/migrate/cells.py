"""What the records of older cells and sweeps lack."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from idiomgrid.errors import InputError
from idiomgrid.spec.yaml_text import parse_yaml
from idiomgrid.store.cells import CellRecord, Presentation, read_cells
from idiomgrid.store.manifests import StoreReader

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


def recipes(store: StoreReader, record: CellRecord) -> dict[str, dict[str, Any]]:
    """The recipes of the steps that made a cell's predictions, by key. One that is lost is empty."""
    if record.recipes:
        return record.recipes
    found = {}
    for key in record.artifacts("train") + record.artifacts("predict"):
        manifest = store.manifest(key)
        found[key] = manifest.recipe if manifest else {}
    read = {key for recipe in found.values() for key in recipe.get("inputs", {}).values()}
    return found | {key: {"settings": {}} for key in record.artifacts("encode") if key in read}


_PURPOSES = {
    "explain": "to explain idioms",
    "entail": "to say whether a figurative claim follows, and why",
    "choice": "to pick the right option",
    "literal-trap": "to tell an idiom's meaning from its literal reading",
    "admire": "to rank pictures for an expression",
}
_METHOD_CITATIONS = {
    "hybrid_moe": "das-etal-meaning-travels",
    "hybrid_moe_no_ips": "das-etal-meaning-travels",
    "idiomranker_x": "colak-2026-idiomranker",
    "idiomranker_submitted": "colak-2026-idiomranker",
}
_SET_CITATIONS = {
    "pickard-etal-2025-semeval": {"admire", "admire-choice", "hybrid-moe-control"},
    "chakrabarty-etal-2022-flute": {"flute"},
    "saakyan-etal-2024-vflute": {"v-flute"},
    "liu-etal-2022-testing": {"fig-qa"},
    "kabra-etal-2023-multi": {"mabl"},
    "stowe-etal-2022-impli": {"impli"},
    "tayyar-madabushi-etal-2022-semeval": {"semeval-2022"},
    "chakrabarty-etal-2022-rocket": {"narratives"},
    "kraaijveld-etal-2025-columbus": {"columbus", "hybrid-moe-test"},
    "zhang-niu-2025-androids": {"implication"},
    "kabir-etal-2025-bluck": {"bluck"},
}
"""Each citation, to the names of the tasks, benchmarks and conditions that have it."""


def presentation(record: CellRecord) -> Presentation:
    """How reports present a cell. An older record does not say, so this is what its names stood for at the time."""
    if record.presentation:
        return record.presentation
    parts = record.benchmark.split("/")
    # A name may add a word to its set's, as in `suite/mabl-hi`.
    names = {record.task, *parts, parts[-1].rpartition("-")[0]}
    return Presentation(
        purpose=_PURPOSES.get(record.task, ""),
        set_citations=[citation for citation, cited_by in _SET_CITATIONS.items() if cited_by & names],
        method_citation=_METHOD_CITATIONS.get(record.method or record.variant),
        labels={"tone": "tones"},
    )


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
    winners = []
    for place, trial in enumerate(trials):
        shared = trial.keys() & best.keys()
        if shared and all(trial[name] == best[name] for name in shared):
            winners.append(place)
    return winners[0] if len(winners) == 1 else None


def _leaves(value: Any, path: tuple[str, ...]) -> dict[str, Any]:
    if isinstance(value, dict):
        return {name: leaf for key, entry in value.items() for name, leaf in _leaves(entry, (*path, key)).items()}
    # Steps keep some settings under a shorter end of their names.
    return {".".join(path[start:]): value for start in range(len(path))}
