"""The figures of docs/judges.md for the CPU judges: `pytest -m optin -s tests/judges/test_measured.py`."""

import asyncio
import csv
import hashlib
import random
import re
from statistics import fmean

import pytest

from idiomgrid.builtin.explain.corpus import read_corpus
from idiomgrid.builtin.explain.tone import calibrate
from idiomgrid.builtin.judges.iv import IvItem, QaJudge
from idiomgrid.builtin.judges.tone import NliJudge
from idiomgrid.judges.engines import load_engine
from idiomgrid.spec.data import Data
from idiomgrid.spec.judges import JUDGES, Judges
from idiomgrid.spec.scoring import Scoring

pytestmark = pytest.mark.optin

UNSEEN_LAYOUTS = [
    "In plain words: {meaning} Taken literally, it would be {literal}.",
    "1. Literal translation: {literal}\n2. Idiomatic understanding: {meaning}",
    'The picture shows a scene. The words literally mean "{literal}". {meaning}',
    "{meaning} A word-for-word translation is {literal}.",
]
"""Written once the judge was designed, and not used to change it."""


@pytest.fixture(scope="module")
def idioms(real_data):
    return read_corpus(real_data / "english-idioms" / "idioms.csv", Data(), decode_pictures=False).records


def verdicts(engine, texts):
    return [asyncio.run(engine.judge(text)) for text in texts]


def test_the_tone_judge_on_gold_descriptions(idioms):
    found = verdicts(load_engine("tone", NliJudge()), [idiom.description for idiom in idioms])
    calibration = calibrate([verdict.tones for verdict in found], [idiom.tones for idiom in idioms])
    print(calibration)
    assert calibration.ceiling >= 0.58


def iv_terms(idioms, texts):
    items = [IvItem(description="", literal=idiom.literal, meaning=idiom.meaning) for idiom in idioms]
    found = verdicts(load_engine("iv", QaJudge()), texts)
    results = [JUDGES["iv"].scores(*pair, Scoring()) for pair in zip(items, found, strict=True)]
    terms = [fmean(result[term] for result in results) for term in ("iv_literal", "iv_meaning")]
    print("{} descriptions: λ {:.3f}, ρ {:.3f}".format(len(texts), *terms))
    return terms


def test_the_iv_judge_on_gold_descriptions(idioms):
    assert min(iv_terms(idioms, [idiom.description for idiom in idioms])) >= 0.9


def test_the_iv_judge_on_layouts_that_it_was_not_designed_on(idioms):
    texts = [UNSEEN_LAYOUTS[n % len(UNSEEN_LAYOUTS)].format(**dict(idiom)) for n, idiom in enumerate(idioms)]
    assert iv_terms(idioms, texts)[0] > 0.5


def impli_pairs(real_data, half):
    """(kind, idiomatic sentence, rewording). A sentence lies in one half; the judge was designed on half 0."""
    return [
        (kind, sentence.strip(), rewording.strip())
        for kind in ("e", "antonyms_ne", "ne")
        for line in (real_data / "suite/impli/idioms" / f"manual_{kind}.tsv").read_text(encoding="utf-8").splitlines()
        for sentence, rewording in [line.split("\t")]
        if hashlib.sha256(re.sub(r"\W", "", sentence).lower().encode()).digest()[0] % 2 == half
    ]


def test_the_meaning_judge_on_the_half_of_impli_that_it_was_not_designed_on(real_data):
    from scipy.stats import binomtest
    from sklearn.metrics import cohen_kappa_score, roc_auc_score

    held_out, engine = impli_pairs(real_data, 1), load_engine("meaning", Judges().meaning)
    pairs = random.Random(0).sample(held_out, 300)
    found = [asyncio.run(engine.judge(rewording, sentence)) for _, sentence, rewording in pairs]
    kinds, same = [kind for kind, _, _ in pairs], [verdict.same for verdict in found]
    right = [kind == "e" for kind in kinds]
    counted = {
        kind: [said for said, of in zip(same, kinds, strict=True) if of == kind] for kind in dict.fromkeys(kinds)
    }
    counted["agreement"] = [said == truth for said, truth in zip(same, right, strict=True)]
    for name, hits in counted.items():
        low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
        print(f"{name}: {fmean(hits):.3f} ({low:.2f} to {high:.2f}) of {len(hits)}")
    kappa, area = cohen_kappa_score(right, same), roc_auc_score(right, [verdict.score for verdict in found])
    print(f"kappa {kappa:.3f}, area under the ROC curve {area:.3f}; the half has {len(held_out)} pairs")
    assert fmean(counted["e"]) > fmean(counted["antonyms_ne"]) + 0.4


def test_the_meaning_judge_on_literal_readings_and_vague_answers_that_it_was_not_designed_on(real_data):
    with (real_data / "english-idioms" / "idioms.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[20:60]
    vague = [
        "Something that people talk about.",
        "To act in a certain way.",
        "A state of affairs.",
        "Someone or something.",
    ]
    engine = load_engine("meaning", Judges().meaning)
    for name, answers in {"literal": [row["literal"] for row in rows], "vague": vague * 10}.items():
        same = [
            asyncio.run(engine.judge(answer, row["meaning"])).same for answer, row in zip(answers, rows, strict=True)
        ]
        print(
            f"{name}: {sum(same)} of {len(same)}", [answer for answer, said in zip(answers, same, strict=True) if said]
        )
        assert fmean(same) < 0.3
