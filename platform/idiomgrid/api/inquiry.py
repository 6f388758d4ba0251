"""An inquiry turns each item into requests, and their responses into the item's result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from idiomgrid.api.requests import Call, Generate, Request
from idiomgrid.api.work import Features
from idiomgrid.spec.base import Settings
from idiomgrid.store.steps import Job

if TYPE_CHECKING:
    from idiomgrid.api.tasks.prompts import Prompts

T = TypeVar("T")
Row = Mapping[str, Any]
"""An item's result: texts, numbers, and lists and dictionaries of them, by name."""


@dataclass(frozen=True)
class Items:
    """What an inquiry is handed with each record."""

    records: Sequence[Any]
    """All the records that this model is evaluated on. Under cross-validation, those of one fold."""
    train: Sequence[Any]
    """The train rows of the same data and fold."""
    prompts: "Prompts"
    """`prompts.of(record)` is the benchmark's `Prompt` for a record, with its shots and pictures."""
    protocol: dict[str, Any] | None = None
    """What the task's `protocol` gave."""
    predictions: Mapping[str, Any] = field(default_factory=dict)
    """With `reads_predictions`: the model's own answer to each record, by id."""
    method: Any = None
    """The cell's method."""
    _job: Job[Any] | None = None
    _made: dict[Any, Any] = field(default_factory=dict)

    @property
    def job(self) -> Job[Any]:
        """The running step, with the pictures' files, the inquiry's `features` and the fold's `trainings`.

        `requests` cannot use it, since a plan also calls that, to count them.
        """
        assert self._job, "`items.job` is there only in `follow_up` and `read`"
        return self._job

    def once(self, work: Callable[["Items"], T]) -> T:
        """The result of `work(items)`, which is computed only the first time. It is for what all records share."""
        if work not in self._made:
            self._made[work] = work(self)
        return self._made[work]


class Inquiry(Settings):
    """One pass of a model over the evaluated items. A task has one for its predictions, and a metric may ask for more.

    It knows nothing of batches, back ends or the store. Its fields are its settings, and are hashed.
    """

    generates: ClassVar[bool] = True
    """Whether it may ask for texts. If not, its stored results outlast a change of the settings under `generation`."""
    asks_model: ClassVar[bool] = True
    """If not, no model is opened, and `read` computes each result by itself."""
    light: ClassVar[bool] = False
    """Without `asks_model`: `read` loads no network either, so it needs no worker and no GPU."""
    reads_predictions: ClassVar[bool] = False
    """For a metric's inquiry: it runs after the predictions, and finds them in `items.predictions`."""
    in_every_wording: ClassVar[bool] = False
    """It runs for each of the task's wordings of the prompt, and `join_wordings` makes one result of theirs."""

    @property
    def name(self) -> str:
        """What it makes, in a few words. It is shown while it runs, and is hashed."""
        return type(self).__name__

    def features(self) -> Mapping[str, Features]:
        """The frozen features that it reads, by the names under which `items.job.input` finds their folders."""
        return {}

    def requests(self, record: Any, items: Items) -> Sequence[Request]:
        """What to ask about one record. Equal requests, of any records, are answered only once."""
        raise NotImplementedError(f"{type(self).__name__} has no method `requests`")

    def follow_up(self, record: Any, calls: Sequence[Call], items: Items) -> Sequence[Request]:
        """What to ask next, given all the record's calls so far. It is called until it gives nothing."""
        return ()

    def read(self, record: Any, calls: Sequence[Call], items: Items) -> Row:
        """The record's result, from its calls in the order of their requests. A task's has a `prediction`.

        With a `failure`, which says why there is no prediction, the item stays unscored and the next run tries again.
        """
        raise NotImplementedError(f"{type(self).__name__} has no method `read`")

    def read_method_answer(self, record: Any, answer: Any) -> Row:
        """The result where a method's `answer` has done the asking. Raises TypeError or ValueError for a wrong one."""
        if not isinstance(answer, str):
            raise TypeError("an answer must be a text")
        return {
            "prediction": str(answer),
            "cut_off": getattr(answer, "cut_off", False),
            "refusal": getattr(answer, "refusal", None),
        }

    def join_wordings(self, record: Any, results: Sequence[Row]) -> Row:
        """With `in_every_wording`: one result from the record's result under each wording."""
        raise NotImplementedError(f"{type(self).__name__} has no method `join_wordings`")

    def diagnostics(self, records: Sequence[Any], results: Sequence[Row]) -> dict[str, float]:
        """Figures about all the results, such as `cut_off_share`, which reports show beside the row."""
        return {}


class WriteAnswer(Inquiry):
    """The model writes a text after each record's prompt, and that text is the prediction."""

    @property
    def name(self) -> str:
        return "predictions"

    def requests(self, record: Any, items: Items) -> list[Request]:
        return [Generate(items.prompts.of(record))]

    def read(self, record: Any, calls: Sequence[Call], items: Items) -> Row:
        return self.read_method_answer(record, calls[0].response)

    def diagnostics(self, records: Sequence[Any], results: Sequence[Row]) -> dict[str, float]:
        found: dict[str, float] = {
            "empty_share": sum(not result["prediction"].strip() for result in results) / len(results),
            "refused": sum(bool(result["refusal"]) for result in results),
        }
        cut_off = [result["cut_off"] for result in results]
        # Whether a prediction from elsewhere was cut off is unknown.
        if None not in cut_off:
            found["cut_off_share"] = sum(cut_off) / len(results)
        return found
