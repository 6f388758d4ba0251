"""Every metric by its key, in the order of the papers' columns."""

from idiomgrid.metrics import corpus
from idiomgrid.metrics.base import Metric

METRICS: dict[str, Metric] = {
    "accuracy": Metric("Accuracy"),
    "macro_f1": Metric("Macro-F1", corpus.macro_f1),
    "rouge1": Metric("R-1"),
    "rouge2": Metric("R-2"),
    "rougeL": Metric("R-L"),
    "rougeLsum": Metric("R-Lsum"),
    "bleu1": Metric("B-1", corpus.precision, decimals=1),
    "bleu2": Metric("B-2", corpus.precision, decimals=1),
    "bleu3": Metric("B-3", corpus.precision, decimals=1),
    "bleu": Metric("BLEU", corpus.bleu, decimals=1),
    "chrf": Metric("chrF", corpus.chrf, decimals=1),
    "bertscore": Metric("BERTScore"),
    "iv": Metric("IV", judged=True),
    "iv_literal": Metric("IV λ", judged=True),
    "iv_visual": Metric("IV δ"),
    "iv_meaning": Metric("IV ρ", judged=True),
    "idio_tone": Metric("IDIO-TONE", judged=True),
    "top1": Metric("Top-1"),
    "dcg": Metric("DCG"),
    "ndcg": Metric("nDCG"),
    "spearman": Metric("Spearman"),
}
