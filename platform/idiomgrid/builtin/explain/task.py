"""Explain an idiom: its literal translation, then its meaning."""

from pathlib import Path
from typing import ClassVar

from idiomgrid import Data, Dataset, GenerativeTask, TextBaseline, task
from idiomgrid.builtin.explain import form, recognition
from idiomgrid.builtin.explain.corpus import read_corpus
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.builtin.metrics import TEXT_KEYS

JUDGED_KEYS = ("iv", "iv_literal", "iv_visual", "iv_meaning", "idio_tone")


@task("explain")
class Explain(GenerativeTask):
    record_type = Idiom
    purpose = "to explain idioms"
    metrics = ("understood", "same_meaning", "match", recognition.KEY, *TEXT_KEYS, *JUDGED_KEYS)
    answer_fields = ("meaning", "meanings")
    text_baselines: ClassVar = {
        **GenerativeTask.text_baselines,
        "literal": TextBaseline.of_field("literal", "the gold literal translation"),
        form.NAME: TextBaseline(form.MEANING, False, form.guesses),
    }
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
