"""The untrained ranker."""

from collections.abc import Sequence

from idiomgrid.builtin.admire.features import Encoding, encode_step, new_features, stored_features
from idiomgrid.builtin.admire.models.linear import Features, similarity
from idiomgrid.builtin.admire.ranker import Orders, Ranker, RankRequest, orders_by, stored_data, write_orders
from idiomgrid.builtin.admire.records import Question
from idiomgrid.builtin.admire.rows import CellRows, Prediction
from idiomgrid.models.methods import method
from idiomgrid.store.steps import Job, Step


class SimilarityPrediction(Prediction):
    encoding: Encoding


@method("similarity")
class Similarity(Ranker):
    """Untrained: the caption whose embedding is nearest to the sentence's comes first."""

    def predictions(self, rows: CellRows, data: Step) -> Step:
        encoding = Encoding(features="text", encoder=rows.cell.model.checkpoint)
        inputs = {"data": data, "text": encode_step(encoding, data)}
        settings = SimilarityPrediction(encoding=encoding, **dict(rows.prediction))
        return Step("predict", "orders by similarity", f"{__name__}:predict", settings, inputs, runs_on="driver")

    def rank(self, request: RankRequest) -> Orders:
        encoding = request.prediction(SimilarityPrediction).encoding
        return _orders(request.questions, new_features([encoding], request.questions, request.picture_file))


def predict(job: Job[SimilarityPrediction]) -> None:
    (questions,) = job.settings.rounds(stored_data(job).records)
    write_orders(job.output.folder, _orders(questions, stored_features(job, questions)))


def _orders(questions: Sequence[Question], features: Features) -> Orders:
    return orders_by(questions, similarity(features["caption"], features["sentence"]))
