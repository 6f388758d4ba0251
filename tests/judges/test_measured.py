"""The figures of docs/judges.md for the CPU judges: `pytest -m optin -s tests/judges/test_measured.py`."""

import asyncio
import csv
import hashlib
import random
import re
from pathlib import Path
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


@pytest.fixture(scope="module")
def accepted():
    """Prints and gives the share of each kind's cases that the default meaning judge accepts."""
    from scipy.stats import binomtest

    settings = Judges().meaning
    models, size = settings.load(), settings.batch_size

    def share(kind, cases):
        batches = (cases[start : start + size] for start in range(0, len(cases), size))
        same = [found["same"] for batch in batches for found in JUDGES["meaning"].read(models, settings, batch)]
        low, high = binomtest(sum(same), len(same)).proportion_ci()
        print(f"{kind}: {sum(same)} of {len(same)}, {fmean(same):.2f} [{low:.2f}, {high:.2f}]", flush=True)
        return fmean(same)

    return share


def last_changed_word(sentence, rewording):
    """IMPLI does not name its idioms. The start of the last content word that a rewording replaces stands for one."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    old, new = (re.findall("[a-z]+", text.lower()) for text in (sentence, rewording))
    while old and new and old[0] == new[0]:
        old, new = old[1:], new[1:]
    while old and new and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    content = [word for word in old if word not in ENGLISH_STOP_WORDS and len(word) > 2]
    return (content or old or [""])[-1][:4]


def impli_pairs(real_data, half):
    """By kind, each (idiomatic sentence, rewording). An idiom lies in one half; the judge was designed on half 0."""
    pairs, idioms = {}, {}
    for kind in ("e", "antonyms_ne", "ne"):
        lines = (real_data / "suite/impli/idioms" / f"manual_{kind}.tsv").read_text(encoding="utf-8").splitlines()
        for line in lines:
            sentence, rewording = map(str.strip, line.split("\t"))
            idiom = idioms.setdefault(re.sub(r"\W", "", sentence).lower(), last_changed_word(sentence, rewording))
            if hashlib.sha256(idiom.encode()).digest()[0] % 2 == half:
                pairs.setdefault(kind, []).append((sentence, rewording))
    return pairs


def test_the_meaning_judge_on_the_half_of_impli_that_it_was_not_designed_on(real_data, accepted):
    shares = {
        kind: accepted(kind, [(said, gold, "", "") for gold, said in random.Random(0).sample(pairs, 100)])
        for kind, pairs in impli_pairs(real_data, 1).items()
    }
    assert shares["e"] > max(shares["antonyms_ne"], shares["ne"]) + 0.3


UNSEEN_ANSWERS = {
    "paraphrase": ["{paraphrase}"],
    "chatty": [
        'Great question! "{idiom}" is a well-known expression. Word for word it would be "{literal}". '
        "In everyday use, though, it means: {paraphrase} You will hear it mostly in casual conversation.",
        "**Literal translation:** {literal}\n\n**Figurative meaning:** {paraphrase}\n\n**Example:** "
        'After what happened at the office on Monday, my aunt said "{idiom}".\n\n'
        "Let me know if you would like more examples!",
        'The phrase {idiom} translates as "{literal}", but what speakers really mean is this: {paraphrase} '
        "The image is an old one and its origin is uncertain.",
        "{literal} - {paraphrase}",
        "Sure. Here is a breakdown.\n\n1. Literally: {literal}\n2. Meaning: {paraphrase}\n3. Usage: "
        "informal, common among friends.",
        '{paraphrase} (lit. "{literal}")',
    ],
    "literal": ["{literal}"],
    "literal reading": ["{literal_reading}"],
    "denial": [
        "It does not mean: {meaning}",
        "Contrary to popular belief, the meaning is not this: {meaning}",
        "Anything but the following: {meaning}",
        "{meaning} That is not what it means.",
        "The opposite of: {meaning}",
        'Some think it means "{meaning}" but that is wrong.',
    ],
    "opposite": ["{opposite}"],
    "echo": [
        "{idiom}",
        'It means "{idiom}".',
        "The idiom {idiom} means {idiom}.",
    ],
    "vague": ["{vague}"],
    "list": [
        "{others[0]} {meaning} {others[1]} {others[2]}",
        "It could mean any of these:\n- {meaning}\n- {others[0]}\n- {others[1]}\n- {others[2]}\n- {others[3]}",
        "{inline[1]}, or {inline[2]}, or {inline[0]}, or {inline[3]}.",
        "Meaning: {inline[0]}; {inline[1]}; {inline[2]}.",
        "It means: {meaning} It also means: {others[0]} Some use it for: {others[1]} Others say: {others[2]}",
        "{inline[1]}, {inline[0]}, {inline[2]}, {inline[3]} and {inline[4]}.",
    ],
}
"""These and the model-labelled `unseen_idioms.csv` were written before the judge was tuned, and not used to tune it."""


@pytest.mark.parametrize("gold_in_english", ["yes", "no"])
def test_the_meaning_judge_on_idioms_that_it_was_not_designed_on(accepted, gold_in_english):
    with Path(__file__).with_name("unseen_idioms.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["gold_in_english"] == gold_in_english]

    def case(place, wordings, *, with_literal=True):
        row = rows[place]
        others = [rows[(place + step) % len(rows)]["meaning"] for step in (3, 9, 14, 20)]
        inline = [text[0].lower() + text[1:].rstrip(".") for text in (row["meaning"], *others)]
        answer = wordings[place % len(wordings)].format(**row, others=others, inline=inline)
        return answer, row["meaning"], row["literal"] if with_literal else "", row["idiom"]

    places = range(len(rows))
    shares = {kind: accepted(kind, [case(n, wordings) for n in places]) for kind, wordings in UNSEEN_ANSWERS.items()}
    accepted("literal reading, no contrast", [case(n, ["{literal_reading}"], with_literal=False) for n in places])
    assert shares["paraphrase"] > max(shares["literal reading"], shares["opposite"])
