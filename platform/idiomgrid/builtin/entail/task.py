"""Say whether a premise or a picture entails a figurative claim, and why: FLUTE and V-FLUTE."""

from pathlib import Path

from idiomgrid import Data, Dataset, GenerativeTask, task
from idiomgrid.builtin.entail.reading import read_claims
from idiomgrid.builtin.entail.records import Claim
from idiomgrid.builtin.metrics import TEXT_KEYS


@task("entail")
class Entail(GenerativeTask):
    record_type = Claim
    purpose = "to say whether a figurative claim follows, and why"
    metrics = ("accuracy", "macro_f1", *TEXT_KEYS)
    answer_fields = ("label", "explanation")
    first_benchmark = "flute"
    where_to_get_data = (
        "Name a file or folder of FLUTE (https://huggingface.co/datasets/ColumbiaNLP/FLUTE) or V-FLUTE "
        "(https://huggingface.co/datasets/ColumbiaNLP/V-FLUTE); see docs/data.md."
    )

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Claim]:
        return read_claims(path, settings, decode_pictures=decode_pictures)

    def needs_pictures(self, dataset: Dataset[Claim]) -> bool:
        return any(record.image and not record.premise for record in dataset.records)

    def default_prompt(self, dataset: Dataset[Claim]) -> str:
        ask = "Claim: {text}\nAnswer Entailment or Contradiction, then say why."
        if any(record.premise for record in dataset.records):
            return f"Premise: {{premise}}\n{ask}"
        return f"The picture is the premise.\n{ask}"
