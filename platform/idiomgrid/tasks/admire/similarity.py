"""The untrained baseline: the caption nearest to the sentence comes first."""

from collections.abc import Sequence

from idiomgrid.data.admire import Question
from idiomgrid.models.rankers.linear import Features, similarity
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import Job, stored_settings
from idiomgrid.tasks.admire.features import compute, stored_features
from idiomgrid.tasks.admire.orders import Orders, Pictures, stored_data, vote, write_orders
from idiomgrid.tasks.admire.settings import SimilarityPrediction


def predict(job: Job[SimilarityPrediction]) -> None:
    (questions,) = job.settings.rounds(stored_data(job).records)
    write_orders(job.output.folder, _orders(questions, stored_features(job, questions)))


def rank(store: Store, record: CellRecord, questions: Sequence[Question], pictures: Pictures) -> Orders:
    settings = stored_settings(store, record.artifacts("predict")[0], SimilarityPrediction)
    return _orders(questions, compute(settings.encoding, questions, pictures))


def _orders(questions: Sequence[Question], features: Features) -> Orders:
    return vote(questions, [similarity(features["caption"], features["sentence"])])
