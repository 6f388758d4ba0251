"""Explain an idiom: its literal translation, then its meaning."""

from functools import partial
from pathlib import Path

from idiomgrid.api.metrics.baselines import TEXT_BASELINES, TextBaseline, field_of
from idiomgrid.api.tasks.base import task
from idiomgrid.api.tasks.generative import GenerativeTask
from idiomgrid.builtin.explain import recognition
from idiomgrid.builtin.explain.corpus import read_corpus
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.builtin.metrics import TEXT_KEYS
from idiomgrid.data.records import Dataset
from idiomgrid.spec.data import Data

JUDGED_KEYS = ("iv", "iv_literal", "iv_visual", "iv_meaning", "idio_tone")
TEXT_BASELINES.add("literal", TextBaseline("the gold literal translation", False, partial(field_of, "literal")))


@task("explain")
class Explain(GenerativeTask):
    record_type = Idiom
    purpose = "to explain idioms"
    metrics = ("match", recognition.KEY, "same_meaning", *TEXT_KEYS, *JUDGED_KEYS)
    answer_fields = ("meaning", "meanings")
    first_benchmark = "quickstart"
    where_to_get_data = (
        "Name a table with the columns idiom, language and meaning (see docs/data.md). "
        "The HybridMoE paper's corpus, Varnika, has to be asked of its authors."
    )

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Idiom]:
        return read_corpus(path, settings, decode_pictures=decode_pictures)

    def needs_pictures(self, dataset: Dataset[Idiom]) -> bool:
        return any(not record.idiom for record in dataset.records)

    def default_prompt(self, dataset: Dataset[Idiom]) -> str:
        if not any(record.idiom for record in dataset.records):
            return "Give in English what this picture means."
        if any(record.literal for record in dataset.records):
            return "Give in English the literal translation and the meaning of this idiom: {text}"
        return "Give in English the meaning of this idiom: {text}"
