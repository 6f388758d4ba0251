"""Is the phrase literal here? A logistic model that never recalls how a compound was used in training."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from idiomgrid.builtin.admire.models.linear import Array, Arrays, Weights, relative, similarity, span_of, spread

INVERSE_PENALTY = 30.0
_BLOCK_NORMS = (1.0, 1.0, 0.4)


def _blocks(features: Arrays) -> list[Array]:
    """In literal use the rest of the sentence fits the phrase, and fits the captions that fit the phrase."""
    phrase, sentence, context = (features[name] for name in ("phrase", "sentence", "context"))
    captions = features.get("caption", np.full_like(phrase, np.nan)[:, None])
    to_phrase, to_sentence, to_context = (similarity(captions, one) for one in (phrase, sentence, context))
    fit = [
        to_sentence.max(1),
        to_context.max(1),
        (phrase * context).sum(1),
        (phrase * sentence).sum(1),
        (relative(to_phrase) * relative(to_context)).mean(1),
    ]
    return [features["shift"], features["around"], np.stack(fit, axis=1)]


def inputs_of(features: Arrays) -> Array:
    """What the model reads of each row. For rows without captions, the three numbers that need them are NaN."""
    return np.concatenate(_blocks(features), axis=1)


def fit(features: Arrays, literal: Array, groups: Sequence[str]) -> Weights:
    """One model on all rows, then one without each compound, in sorted order.

    A compound has one sense in training, and AdMIRe's extended sets bring it back in the other.
    """
    blocks = _blocks(features)
    scale = np.concatenate(
        [spread(block) * np.sqrt(block.shape[1]) / norm for block, norm in zip(blocks, _BLOCK_NORMS, strict=True)]
    )
    inputs = np.concatenate(blocks, axis=1).astype(float)
    mean = inputs.mean(0)
    basis = span_of((inputs - mean) / scale)
    reduced = ((inputs - mean) / scale) @ basis

    def without(group: str | None) -> Array:
        kept = np.array([one != group for one in groups])
        if len(set(literal[kept])) < 2:
            return np.zeros(len(mean) + 1)
        model = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", max_iter=1000)
        model.fit(reduced[kept], literal[kept])
        slopes = basis @ model.coef_[0] / scale
        return np.append(slopes, model.intercept_[0] - slopes @ mean)

    return {"sense": np.stack([without(group) for group in [None, *sorted(set(groups))]])}


def literal_probability(weights: Weights, trained: Sequence[str], features: Arrays, groups: Sequence[str]) -> Array:
    """`trained` are the groups that `fit` saw."""
    model_of = {group: number for number, group in enumerate(sorted(set(trained)), start=1)}
    models = weights["sense"][[model_of.get(group, 0) for group in groups]]
    return expit((models[:, :-1] * inputs_of(features)).sum(1) + models[:, -1])
