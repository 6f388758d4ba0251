"""Idiomatic Validation: the geometric mean of a literal (λ), a visual (δ) and a meaning (ρ) term, each in [0, 1].

A term is empty where the gold lacks its input, and missing where the verdict failed. An empty prediction's verdict is
two empty texts, which score 0.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

from PIL.Image import Image

from idiomgrid import (
    Answers,
    Checkpoint,
    Encoder,
    Features,
    Job,
    Metric,
    MetricRequest,
    Needs,
    Scoring,
    Settings,
    Statistics,
    Unavailable,
    metric,
    section,
)
from idiomgrid.builtin.metrics import bertscore
from idiomgrid.builtin.metrics.bertscore import BertScore
from idiomgrid.builtin.metrics.overlap import BLEU_SIGNATURE, sentence_bleu
from idiomgrid.text import canonical

VISUAL_FILE = "visual.json"
HYBRID_MOE_PAPER = "Das et al., When Meaning Travels: A Granular Lens on Hybrid-MoE's Role in Idiomatic Understanding"


@section("scoring.clip")
class Clip(Settings):
    model: Checkpoint = Checkpoint(id="timm/ViT-B-16-SigLIP-i18n-256")
    """The encoder of IV's visual term."""
    library: Literal["open_clip", "transformers"] = "open_clip"
    """The format of its weights."""
    english_only: bool = False
    """The encoder cannot read other scripts, so it gets the literal translation in place of the idiom."""


def _clamp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


def _literal(read: str | None, gold: str | None) -> Statistics:
    if not gold:
        return []
    return None if read is None else [_clamp(sentence_bleu(read, gold) / 100)]


def _visuals(
    pictures: Sequence[Path | Image], texts: Sequence[str], clip: Clip, job: Job[Any] | None = None
) -> list[float]:
    encoder = Encoder(clip.model, "open_clip" if clip.library == "open_clip" else "clip", job)
    cosines = (encoder.pictures(pictures) * encoder.texts(texts)).sum(1)
    return [_clamp((float(cosine) + 1) / 2) for cosine in cosines]


def _meanings(
    systems: Sequence[Sequence[str | None]], golds: Sequence[Sequence[str]], settings: BertScore
) -> list[list[Statistics]]:
    texts = [[canonical(text or "") for text in read] for read in systems]
    found = bertscore.best_f1(texts, [list(map(canonical, meanings)) for meanings in golds], settings)
    return [
        [None if text is None else [_clamp(score)] for text, score in zip(read, scores, strict=True)]
        for read, scores in zip(systems, found, strict=True)
    ]


def _geometric_mean(terms: Sequence[Statistics]) -> Statistics:
    if [] in terms:
        return []
    return None if None in terms else [math.prod(term[0] for term in terms if term) ** (1 / len(terms))]


def _encoded_words(item: Any, clip: Clip) -> str | None:
    return item.literal if clip.english_only else item.idiom


def scores_of_item(gold: Any, verdict: Any, picture: Image | None, scoring: Scoring) -> dict[str, float | None]:
    """For the judge service. `gold` has `idiom`, `literal` and `meaning`, any of which may be None."""
    clip, encoder = scoring.section(Clip), scoring.section(BertScore)
    words, read = _encoded_words(gold, clip), gold.meaning and verdict.meaning is not None
    terms = {
        "iv_literal": _literal(verdict.literal, gold.literal),
        "iv_visual": _visuals([picture], [words], clip) if picture and words else [],
        "iv_meaning": _meanings([[verdict.meaning]], [[gold.meaning]], encoder)[0][0] if read else [],
    }
    terms["iv"] = _geometric_mean(list(terms.values()))
    return {key: term[0] if term else None for key, term in terms.items()}


class VisualTerm(Settings):
    split: str
    clip: Clip


def encode_visual_term(job: Job[VisualTerm]) -> None:
    """δ depends on the data alone, so all cells share it."""
    clip, data = job.settings.clip, job.data
    pairs = {
        idiom.id: (data.picture(idiom.image), text)
        for idiom in data.split(job.settings.split)
        if idiom.image and (text := _encoded_words(idiom, clip))
    }
    terms = _visuals([path for path, _ in pairs.values()], [text for _, text in pairs.values()], clip, job)
    (job.folder / VISUAL_FILE).write_text(json.dumps(dict(zip(pairs, terms, strict=True))), encoding="utf-8")
    encoded = "literal translation" if clip.english_only else "idiom"
    job.meta["signature"] = f"{clip.model.signature}|encodes:{encoded}"


def _literal_terms(systems: Sequence[Answers]) -> list[list[Statistics]]:
    golds = [idiom.literal for idiom in systems[0].records]
    return [list(map(_literal, [row["literal"] for row in one.table("verdicts")], golds)) for one in systems]


def _visual_terms(systems: Sequence[Answers]) -> list[list[Statistics]]:
    terms = json.loads((systems[0].input("visual") / VISUAL_FILE).read_bytes())
    return [[[terms[idiom.id]] if idiom.id in terms else [] for idiom in systems[0].records]] * len(systems)


def _meaning_terms(systems: Sequence[Answers]) -> list[list[Statistics]]:
    read = [[row["meaning"] for row in answers.table("verdicts")] for answers in systems]
    return _meanings(read, [idiom.meanings for idiom in systems[0].records], systems[0].settings)


@metric(
    "iv_meaning",
    label="IV ρ",
    meaning="The BERTScore of the meaning that a judge reads in the answer, against the gold one.",
    terms=(_meaning_terms,),
    reads=("meaning",),
    libraries=bertscore.LIBRARIES,
    smooth=True,
)
@metric(
    "iv_visual",
    label="IV δ",
    meaning="How well the picture fits the idiom, by CLIP; the same for every model.",
    terms=(_visual_terms,),
    reads=("image", "meaning"),
    judged=False,
    on_gold=False,
    smooth=True,
    version=1,
)
@metric(
    "iv_literal",
    label="IV λ",
    meaning="The sentence BLEU of the literal translation that a judge reads in the answer, against the gold one.",
    terms=(_literal_terms,),
    reads=("literal",),
    libraries=("sacrebleu", "pythainlp"),
)
@metric("iv", label="IV", reads=("image", "literal"), libraries=("sacrebleu", "pythainlp", *bertscore.LIBRARIES))
@dataclass(frozen=True, kw_only=True)
class Iv(Metric):
    """The geometric mean of how well the literal translation, the picture and the meaning fit."""

    terms: tuple[Callable[..., list[list[Statistics]]], ...] = (_literal_terms, _visual_terms, _meaning_terms)
    citation = HYBRID_MOE_PAPER
    judged: bool = True
    on_gold: bool = True
    version: int = 2
    glossary = MappingProxyType(
        {"IV": "Idiomatic Validation, a score that joins literal translation (λ), picture (δ) and meaning (ρ)."}
    )

    def plan(self, request: MetricRequest) -> Needs:
        clip, visual = request.scoring.section(Clip), _visual_terms in self.terms
        if visual and not any(idiom.image and _encoded_words(idiom, clip) for idiom in request.records):
            raise Unavailable("no evaluated item has a picture and a literal translation")
        # Asked for by δ too, which needs none: without the judge, no part of IV is wanted.
        verdicts = request.verdicts("iv")
        inputs: dict[str, Any] = {"verdicts": verdicts} if self.judged else {}
        if visual:
            settings = VisualTerm(split=request.records[0].split, clip=clip)
            inputs["visual"] = Features("visual term", encode_visual_term, settings)
        encodes = _meaning_terms in self.terms
        encoder = request.scoring.section(BertScore).for_gold(idiom.meaning for idiom in request.records)
        return Needs(encoder if encodes else None, inputs, worker=encodes)

    def statistics_of_each(self, systems: Sequence[Answers]) -> list[list[Statistics]]:
        by_system = zip(*(Answers.once_for_each(systems, term) for term in self.terms), strict=True)
        return [list(map(_geometric_mean, zip(*terms, strict=True))) for terms in by_system]

    def signature(self, answers: Answers) -> str:
        parts = [answers.meta("verdicts")["signature"]] if self.judged else []
        if _literal_terms in self.terms:
            parts.append(f"λ:sentence BLEU|{BLEU_SIGNATURE}")
        if _visual_terms in self.terms:
            parts.append("δ:" * self.judged + answers.meta("visual")["signature"])
        if _meaning_terms in self.terms:
            parts.append(f"ρ:{bertscore.signature(answers.settings)}")
        return "|".join(parts)

    def caution(self, answers: Answers) -> str | None:
        return answers.settings and bertscore.caution(answers.settings, (idiom.meaning for idiom in answers.records))

    def shown(self, answers: Answers) -> Sequence[str | None]:
        if not self.judged:
            return super().shown(answers)
        return [
            f"The iv verdict failed: {row['error']}"
            if row["error"]
            else f"Literal: {row['literal'] or 'none'}\nMeaning: {row['meaning'] or 'none'}"
            for row in answers.table("verdicts")
        ]
