"""`recognition`, the swap test: whether a meaning is likelier after its own idiom's prompt than after a decoy's.

The same words are scored each time, so their style and length cancel.
"""

from collections.abc import Sequence
from statistics import fmean

from pydantic import Field

from idiomgrid.builtin.explain import form
from idiomgrid.builtin.explain.contrast import DECOY_SIGNATURE, AgainstDecoys, decoys_of, share_beaten
from idiomgrid.scoring.answers import Answers
from idiomgrid.scoring.base import Baseline, Needs, Request, Statistics, Unavailable
from idiomgrid.scoring.registry import metric
from idiomgrid.spec.base import Settings
from idiomgrid.spec.benchmark import OUTSIDE
from idiomgrid.tasks.base import task_named
from idiomgrid.tasks.generative.task import GenerativeTask

KEY = "recognition"
LIKELIHOODS_FILE = "likelihoods.parquet"
TIED_NATS = 1e-4


class RecognitionSettings(Settings):
    decoys: int = Field(default=4, gt=0)
    """With how many similar idioms each item's prompt is swapped."""


def _share(by_meaning: Sequence[Sequence[float]]) -> Statistics:
    """From each meaning's log-likelihood after its own prompt, and then after each decoy's."""
    shares = [share_beaten(own, swapped, TIED_NATS) for own, *swapped in by_meaning if swapped]
    return [fmean(shares)] if shares else []


@metric(KEY, label="Recognition", Options=RecognitionSettings, textual=False)
class Recognition(AgainstDecoys):
    """The share of similar idioms after whose prompt a meaning is less likely than after its own; 0.5 is chance."""

    def plan(self, request: Request) -> Needs:
        cell, settings = request.cell, request.options
        if not (cell and request.data) or cell.variant == OUTSIDE:
            raise Unavailable("it needs the model, and only its answers are given")
        if not isinstance(task := task_named(cell.settings.task), GenerativeTask):
            raise Unavailable("it needs a task that prompts a language model")
        self.require_decoys(request)
        plan = task.plan(cell, request.data, request.dataset)
        if not plan.abilities.likelihoods:
            raise Unavailable("it needs the model's probabilities, which this endpoint does not give")
        if plan.method.overrides("answer"):
            raise Unavailable("it reads the model's probabilities, and this method answers in its own way")
        step = plan.on_model("swap test", f"{__package__}.swapping:swap", "score", decoys=settings.decoys)
        return Needs(settings, {"likelihoods": step})

    def statistics(self, answers: Answers) -> list[Statistics]:
        return [_share(row["log_likelihoods"]) for row in answers.table("likelihoods", LIKELIHOODS_FILE)]

    def signature(self, answers: Answers) -> str:
        return f"swaps:{answers.settings.decoys}|{DECOY_SIGNATURE}|references:mean"

    def baselines(self, answers: Answers) -> dict[str, Baseline]:
        records, decoys = answers.records, answers.once(decoys_of).few(answers.settings.decoys)
        found = {"chance": Baseline("a guess at random", True, [[0.5] if chosen else [] for chosen in decoys])}
        if models := form.form_models(records, answers.partitions):
            likelihoods = (
                [[model.log_likelihood(records[one], text) for one in (own, *decoys[own])] for text in record.meanings]
                for own, (model, record) in enumerate(zip(models, records, strict=True))
            )
            found[form.NAME] = Baseline(form.MEANING, False, list(map(_share, likelihoods)))
        return found
