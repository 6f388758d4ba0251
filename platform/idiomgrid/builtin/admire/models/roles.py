"""Which picture plays which role? A log-linear model over all 120 ways to give five pictures five roles.

AdMIRe's pictures show the figurative sense, something near it, something near the literal sense, the literal sense,
and something unrelated. That is the gold order for figurative use; literal use reverses the first four. So a row of
either sense labels every role.
"""

from itertools import permutations

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from idiomgrid.builtin.admire.models.linear import Array, Arrays, Weights, relative, similarity, span_of, spread
from idiomgrid.builtin.admire.records import CANDIDATES

LITERAL_ORDER = [3, 2, 1, 0, 4]
"""The roles, best first, in literal use. It is its own inverse."""
PENALTY = 10.0
EMBEDDING_PENALTY = 0.5

_ASSIGNMENTS = np.array(list(permutations(range(CANDIDATES))))
"""[assignments, roles]: the candidate that plays each role."""
_PLAYS = np.eye(CANDIDATES)[_ASSIGNMENTS].transpose(0, 2, 1).reshape(len(_ASSIGNMENTS), -1)
"""[assignments, candidates × roles]"""
_ROLE_PAIRS = np.triu_indices(CANDIDATES, 1)


def _views(features: Arrays) -> list[str]:
    return [view for view in ("caption", "lead", "picture") if view in features]


def _matches(features: Arrays) -> tuple[Array, Array]:
    """[rows, candidates, n] twice: matches with the phrase or its gloss, and with the sentence, which go by sense."""
    with_phrase, with_sentence = [features["overlap"]], []
    for view in _views(features):
        space = "picture " if view == "picture" else ""
        with_phrase.append(similarity(features[view], features[f"{space}phrase"]))
        if f"{space}gloss" in features:
            with_phrase.append(similarity(features[view], features[f"{space}gloss"]))
        with_sentence += [similarity(features[view], features[space + query]) for query in ("sentence", "context")]
        if view != "picture":
            to_words = features[view] @ features["words"].transpose(0, 2, 1)
            with_phrase += [to_words.min(2), to_words.max(2)]
    return relative(np.stack(with_phrase, axis=-1)), relative(np.stack(with_sentence, axis=-1))


def _embeddings(features: Arrays) -> list[Array]:
    """What a candidate shows says something by itself: figurative pictures tend to show people."""
    text = relative(features["caption"] + features["lead"])
    return [text, relative(features["picture"])] if "picture" in features else [text]


def _kinship(features: Arrays, weights: Weights) -> Array:
    """[rows, assignments, n]: how alike the two candidates in each pair of roles are."""
    first, second = (_ASSIGNMENTS[:, roles] for roles in _ROLE_PAIRS)
    alike = []
    for view in _views(features):
        centred = features[view] - weights[f"centre {view}"]
        centred /= np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-9
        alike.append((centred @ centred.transpose(0, 2, 1))[:, first, second])
    return relative(np.concatenate(alike, axis=-1))


def _inputs(features: Arrays, weights: Weights, literal: Array) -> tuple[Array, Array, Array]:
    """Scaled: the candidates' matches, their embeddings, and the assignments' kinship."""
    phrase, sentence = _matches(features)
    phrase = phrase / weights["phrase scale"]
    sentence = sentence / weights["sentence scale"]
    sense = literal[:, None, None]
    embeddings = [part / scale for part, scale in zip(_embeddings(features), weights["embedding scale"], strict=True)]
    return (
        np.concatenate([phrase, sentence * sense, sentence * ~sense], axis=-1),
        np.concatenate(embeddings, axis=-1),
        _kinship(features, weights) / weights["kinship scale"],
    )


def _logits(candidates: Array, kinship: Array, by_role: Array, by_pair: Array) -> Array:
    return (candidates @ by_role).reshape(len(candidates), -1) @ _PLAYS.T + kinship @ by_pair


def fit(features: Arrays, literal: Array, gold: Array) -> Weights:
    """Penalised maximum likelihood, which is convex. `gold` holds each row's candidates, best first."""
    weights = {f"centre {view}": features[view].mean((0, 1)) for view in _views(features)}
    weights["phrase scale"], weights["sentence scale"] = map(spread, _matches(features))
    weights["embedding scale"] = np.array([np.linalg.norm(spread(part)) for part in _embeddings(features)])
    weights["kinship scale"] = spread(_kinship(features, weights))
    matches, embeddings, kinship = _inputs(features, weights, literal)
    basis = span_of(embeddings)
    candidates = np.concatenate([matches, embeddings @ basis], axis=-1).astype(float)
    cast = np.where(literal[:, None], gold[:, LITERAL_ORDER], gold)
    truth = (cast[:, None] == _ASSIGNMENTS).all(-1)
    sizes = [matches.shape[-1] * CANDIDATES, basis.shape[1] * CANDIDATES, kinship.shape[-1]]
    penalty = np.repeat([PENALTY, EMBEDDING_PENALTY, PENALTY], sizes)

    def unpack(flat: Array) -> tuple[Array, Array]:
        return flat[: -sizes[-1]].reshape(-1, CANDIDATES), flat[-sizes[-1] :]

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        log_probabilities = log_softmax(_logits(candidates, kinship, *unpack(flat)), axis=1)
        error = np.exp(log_probabilities) - truth
        by_role = candidates.reshape(-1, candidates.shape[-1]).T @ (error @ _PLAYS).reshape(-1, CANDIDATES)
        gradient = np.append(by_role, np.tensordot(error, kinship, 2)) + penalty * flat
        return penalty @ flat**2 / 2 - log_probabilities[truth].sum(), gradient

    by_role, by_pair = unpack(minimize(loss_and_gradient, np.zeros(len(penalty)), jac=True, method="L-BFGS-B").x)
    by_match, by_basis = np.split(by_role, [matches.shape[-1]])
    return weights | {"by role": np.concatenate([by_match, basis @ by_basis]), "by pair": by_pair}


def place_probabilities(weights: Weights, features: Arrays, literal_probability: Array) -> Array:
    """[rows, candidates, places], summed over assignments and over both senses."""

    def role_probabilities(literal: bool) -> Array:
        matches, embeddings, kinship = _inputs(features, weights, np.full(len(literal_probability), literal))
        logits = _logits(np.concatenate([matches, embeddings], -1), kinship, weights["by role"], weights["by pair"])
        return (softmax(logits, axis=1) @ _PLAYS).reshape(-1, CANDIDATES, CANDIDATES)

    share = literal_probability[:, None, None]
    return share * role_probabilities(True)[..., LITERAL_ORDER] + (1 - share) * role_probabilities(False)
