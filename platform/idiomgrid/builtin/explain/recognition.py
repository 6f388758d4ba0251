"""`recognition`, the swap test: whether a meaning is likelier after its own idiom's prompt than after a decoy's.

The same words are scored each time, so their style and length cancel.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, ClassVar

from pydantic import Field

from idiomgrid import (
    Answers,
    Baseline,
    Call,
    Inquiry,
    Items,
    Likelihood,
    MetricRequest,
    Needs,
    Settings,
    Statistics,
    Unavailable,
    metric,
)
from idiomgrid.builtin.explain import form
from idiomgrid.builtin.explain.contrast import DECOY_SIGNATURE, AgainstDecoys, decoys_of, share_beaten
from idiomgrid.builtin.explain.decoys import Decoys
from idiomgrid.builtin.explain.records import Idiom

KEY = "recognition"
TIED_NATS = 1e-4


class RecognitionSettings(Settings):
    decoys: int = Field(default=4, gt=0)
    """With how many similar idioms each item's prompt is swapped."""


class SwapTest(Inquiry):
    """Scores each of an item's meanings after its own prompt, and then after each decoy's."""

    generates: ClassVar[bool] = False
    decoys: int

    @property
    def name(self) -> str:
        return "swap test"

    def requests(self, record: Idiom, items: Items) -> list[Likelihood]:
        decoys = items.once(self._decoys_by_id)[record.id]
        if not decoys:
            return []
        prompts = [items.prompts.of(shown) for shown in (record, *decoys)]
        # The same words follow every prompt, so the longest prompt decides how many fit.
        return [Likelihood(prompt, meaning, cut_to_fit=prompts) for meaning in record.meanings for prompt in prompts]

    def read(self, record: Idiom, calls: Sequence[Call], items: Items) -> dict[str, Any]:
        decoys = items.once(self._decoys_by_id)[record.id]
        values, prompt_count = [float(call.response) for call in calls], 1 + len(decoys)
        by_meaning = [values[start : start + prompt_count] for start in range(0, len(values), prompt_count)]
        return {"decoys": [decoy.id for decoy in decoys], "log_likelihoods": by_meaning}

    def _decoys_by_id(self, items: Items) -> dict[str, list[Idiom]]:
        records, chosen = items.records, Decoys(items.records).few(self.decoys)
        return {record.id: [records[index] for index in own] for record, own in zip(records, chosen, strict=True)}


def _share(by_meaning: Sequence[Sequence[float]]) -> Statistics:
    """From each meaning's log-likelihood after its own prompt, and then after each decoy's."""
    shares = [share_beaten(own, swapped, TIED_NATS) for own, *swapped in by_meaning if swapped]
    return [fmean(shares)] if shares else []


@metric(KEY, label="Recognition", Options=RecognitionSettings, textual=False)
class Recognition(AgainstDecoys):
    """The share of similar idioms after whose prompt a meaning is less likely than after its own; 0.5 is chance."""

    def plan(self, request: MetricRequest) -> Needs:
        model = request.require_model()
        self.require_decoys(request)
        if not model.abilities.likelihoods:
            raise Unavailable("it needs the model's probabilities, which this endpoint does not give")
        if model.method_answers:
            raise Unavailable("it reads the model's probabilities, and this method answers in its own way")
        return Needs(request.options, asks={"likelihoods": SwapTest(decoys=request.options.decoys)})

    def statistics(self, answers: Answers) -> list[Statistics]:
        return [_share(row["log_likelihoods"]) for row in answers.results("likelihoods")]

    def signature(self, answers: Answers) -> str:
        return f"swaps:{answers.settings.decoys}|{DECOY_SIGNATURE}|references:mean"

    def baselines(self, answers: Answers) -> dict[str, Baseline]:
        records, decoys = answers.records, answers.once(decoys_of).few(answers.settings.decoys)
        found = {"chance": Baseline("a guess at random", True, [[0.5] if chosen else [] for chosen in decoys])}
        models = form.form_models(records, answers.partitions)
        if models:
            likelihoods = (
                [[model.log_likelihood(records[one], text) for one in (own, *decoys[own])] for text in record.meanings]
                for own, (model, record) in enumerate(zip(models, records, strict=True))
            )
            found[form.NAME] = Baseline(form.MEANING, False, list(map(_share, likelihoods)))
        return found
