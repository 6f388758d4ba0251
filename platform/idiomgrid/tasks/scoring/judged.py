"""From verdicts to IDIO-TONE and IV. A failed verdict is missing; an empty prediction scores 0."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from idiomgrid.data.pictures import open_picture
from idiomgrid.data.records import Idiom
from idiomgrid.data.stored import StoredData
from idiomgrid.metrics import iv
from idiomgrid.metrics.base import Statistics
from idiomgrid.metrics.tone import set_f1
from idiomgrid.spec.scoring import BertScore
from idiomgrid.store.steps import Job
from idiomgrid.tasks.scoring import VisualTerm
from idiomgrid.tasks.scoring.texts import bertscores, model_signature

VISUAL_FILE = "visual.json"

Verdict = Mapping[str, Any]


def encode_visual_term(job: Job[VisualTerm]) -> None:
    """δ depends on the data alone, so all cells share it."""
    from idiomgrid.metrics.clip import cosines
    from idiomgrid.models.device import default_device

    clip, data = job.settings.clip, StoredData(job.input("data"), Idiom)
    pairs = {
        idiom.id: (data.picture(idiom.image), text)
        for idiom in data.split(job.settings.split)
        if idiom.image and (text := idiom.literal if clip.english_only else idiom.idiom)
    }
    pictures = (open_picture(path) for path, _ in pairs.values())
    found = cosines(pictures, [text for _, text in pairs.values()], clip, default_device())
    terms = dict(zip(pairs, map(iv.visual_term, found), strict=True))
    (job.output.folder / VISUAL_FILE).write_text(json.dumps(terms), encoding="utf-8")
    encoded = "literal translation" if clip.english_only else "idiom"
    job.output.meta["signature"] = f"{model_signature(clip.model)}|encodes:{encoded}"


def tone_statistics(idioms: Sequence[Idiom], texts: Sequence[str], verdicts: Sequence[Verdict]) -> list[Statistics]:
    def score(idiom: Idiom, text: str, verdict: Verdict) -> Statistics:
        if idiom.tones is None:
            return []
        if not text.strip():
            return [0.0]
        return None if verdict["tones"] is None else [set_f1(verdict["tones"], idiom.tones)]

    return list(map(score, idioms, texts, verdicts))


def iv_statistics(
    idioms: Sequence[Idiom], verdicts: Sequence[Verdict], visual: Mapping[str, float], bertscore: BertScore | None
) -> dict[str, list[Statistics]]:
    """Without BERTScore's settings, only λ. An empty prediction's verdict is two empty texts, which score 0."""
    literal = list(map(_literal, idioms, verdicts))
    if bertscore is None:
        return {"iv_literal": literal}
    read = [verdict["meaning"] for verdict in verdicts]
    scores = bertscores([text or "" for text in read], [idiom.meaning for idiom in idioms], bertscore)
    meaning = [None if text is None else [iv.meaning_term(score)] for text, score in zip(read, scores, strict=True)]
    terms = zip(literal, visual_statistics(idioms, visual), meaning, strict=True)
    return {"iv": list(map(_combined, terms)), "iv_literal": literal, "iv_meaning": meaning}


def visual_statistics(idioms: Sequence[Idiom], visual: Mapping[str, float]) -> list[Statistics]:
    return [[visual[idiom.id]] if idiom.id in visual else [] for idiom in idioms]


def _literal(idiom: Idiom, verdict: Verdict) -> Statistics:
    if idiom.literal is None:
        return []
    return None if verdict["literal"] is None else [iv.literal_term(verdict["literal"], idiom.literal)]


def _combined(terms: Sequence[Statistics]) -> Statistics:
    if [] in terms:
        return []
    return None if None in terms else [iv.combine(*(term[0] for term in terms if term))]
