"""The metrics that compare a prediction with the gold text, with no judge."""

from collections.abc import Sequence

from idiomgrid.data.records import Claim, Idiom
from idiomgrid.metrics import labels, overlap
from idiomgrid.metrics.base import Statistics
from idiomgrid.spec.base import Checkpoint, recipe
from idiomgrid.spec.scoring import BertScore


def text_statistics(
    records: Sequence[Idiom | Claim], predictions: Sequence[str], keys: Sequence[str], bertscore: BertScore | None
) -> dict[str, list[Statistics]]:
    """A claim's label is scored apart, and its text metrics see explanations only."""
    columns: dict[str, list[Statistics]] = {}
    golds = [record.description for record in records]
    if claims := [record for record in records if isinstance(record, Claim)]:
        answers = [labels.read_answer(prediction) for prediction in predictions]
        columns |= labels.statistics([label for label, _ in answers], [claim.label for claim in claims])
        predictions, golds = [text for _, text in answers], [claim.explanation for claim in claims]
    columns |= overlap.statistics(predictions, golds, keys)
    if bertscore and "bertscore" in keys:
        columns["bertscore"] = [[score] for score in bertscores(predictions, golds, bertscore)]
    return {key: column for key, column in columns.items() if key in keys}


def text_signatures(bertscore: BertScore | None) -> dict[str, str]:
    signatures = overlap.SIGNATURES | labels.SIGNATURES
    if bertscore:
        signatures["bertscore"] = f"F1|{model_signature(bertscore.model)}|layer:{bertscore.layer or 'default'}"
    return signatures


def model_signature(checkpoint: Checkpoint) -> str:
    return "@".join(filter(None, recipe(checkpoint).values()))


def bertscores(candidates: Sequence[str], references: Sequence[str], settings: BertScore) -> list[float]:
    # Imported here so that ROUGE and BLEU alone need no torch.
    from idiomgrid.metrics.bertscore import f1
    from idiomgrid.models.device import default_device

    return f1(candidates, references, settings, default_device())
