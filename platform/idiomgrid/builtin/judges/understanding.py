"""How the small judge decides whether an answer gives an idiom's meaning.

An NLI model alone is too easily pleased. It knows many idioms, so a literal reading entails the gold; a vague answer
follows from the gold; and a list entails all its members. So sentence embeddings first set aside what is nearer to
the literal translation, to the idiom or to an empty phrase than to the gold, and count the other meanings on offer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from idiomgrid.builtin.explain.quoting import without_idiom
from idiomgrid.builtin.judges.statements import (
    Statement,
    alternatives,
    has_negation,
    opens_with_negation,
    sides_of_a_dash,
    statements,
)
from idiomgrid.text import canonical

VERSION = 2
"""Raise this when the same answer would now get another verdict, also through a change in `statements.py`."""

Pair = tuple[str, str]
"""A premise and a hypothesis."""

_KINDS_OF_MEANING = (
    "Something {}.",
    "A {} person.",
    "A {} situation.",
    "A {} feeling.",
    "A {} quality.",
    "To do something {}.",
    "To say something {}.",
    "To behave in a {} way.",
)
EMPTY_PHRASES = (
    *(kind.format(value) for kind in _KINDS_OF_MEANING for value in ("good", "bad", "particular")),
    "Something.",
    "A kind of person.",
    "A kind of place.",
    "To do something.",
    "A saying about life.",
)
"""Each kind of thing that an idiom can stand for, with nothing said of it but whether it is good or bad."""


class Limits(NamedTuple):
    """Of the cosine between two texts, but for the last four."""

    related: float = 0.3
    """Below this they are about different things."""
    close: float = 0.5
    """From here they are about the same thing."""
    mistaken: float = 0.55
    """From here a statement is taken for the literal reading or an empty phrase, unless the gold is about as near."""
    margin: float = 0.05
    """What is about as near."""
    reworded: float = 0.8
    """From here they share most of their content."""
    contradicted: float = 0.5
    """The probability of a contradiction that counts as one."""
    certain: float = 0.9
    """The probability that one direction of entailment needs where the NLI model is lenient: for a statement that
    says more than the gold, and for one that keeps most of its words."""
    other_meanings: int = 1
    """How many an answer may give beside the right one, since many idioms have a second sense."""
    candidates: int = 4
    """How many of an answer's statements, the nearest to the gold, the NLI model reads."""


LIMITS = Limits()


class Relation(NamedTuple):
    """The probabilities that a premise entails a hypothesis, and that it contradicts it."""

    entails: float
    contradicts: float


class Finding(NamedTuple):
    score: float
    reason: str
    statement: str = ""
    among_others: bool = False
    """The statement is right, and has lost its score to the other meanings on offer."""


@dataclass(frozen=True)
class Candidate:
    """A statement that may be the meaning, with the gold that is nearest to it."""

    text: str
    written: str
    """With its frame and its neighbours."""
    gold: str
    sense: str
    """The whole gold, or one of the senses that it lists."""
    cosine: float


def as_sentence(text: str) -> str:
    """The models were trained on sentences, and corpora differ in their capitals and full stops."""
    text = text.strip().lstrip("(").rstrip(",;:. ")
    return text[:1].upper() + text[1:] + ("" if text.endswith(("?", "!", "।", "。")) else ".")


class Examination:
    """One answer against its gold. Its stages are separate, so that each model reads a whole batch at once.

    In order: embed `texts`, call `choose`, relate `agreement_pairs`, call `pick`, relate `doubts`, call `finding`.
    """

    def __init__(self, answer: str, meanings: Sequence[str], literal: str, idiom: str) -> None:
        self.senses = {as_sentence(canonical(gold)): _senses(canonical(gold)) for gold in meanings}
        self.literal = as_sentence(canonical(literal)) if literal else ""
        self.idiom = as_sentence(canonical(idiom)) if idiom else ""
        lines = [canonical(line) for line in answer.splitlines()]
        self.answer = "\n".join(without_idiom(line, idiom, meanings, instead="this idiom") for line in lines)
        self.statements = statements(self.answer)
        offered = [one.text for one in self.statements if one.role == "meaning"]
        parts = [part for text in offered for side in sides_of_a_dash(text) or [text] for part in alternatives(side)]
        self.offered = list(dict.fromkeys(map(as_sentence, parts)))
        """Each meaning that the answer puts forward."""
        self.readings = self._readings()
        """Each text that could earn the score, to the passage in which it stands."""
        self.whole = self._whole()
        self._vectors: Mapping[str, Any] = {}
        self._candidates: list[Candidate] = []
        self._best: Candidate | None = None
        self._finding = Finding(0.0, "it offers no meaning")

    def _readings(self) -> dict[str, str]:
        """Where a meaning is announced, an example that happens to fit the gold earns nothing."""
        is_announced = any(one.announced and one.role == "meaning" for one in self.statements)
        readings = {}
        for place, one in enumerate(self.statements):
            if one.role == "meaning" or (one.role == "remark" and (one.is_led_in or not is_announced)):
                for text in [one.text, *sides_of_a_dash(one.text)]:
                    readings[as_sentence(text)] = _passage(self.statements[place : place + 2])
        return readings

    def _whole(self) -> str:
        """All that the answer asserts, as one text."""
        asserted = [one for one in self.statements if one.role in ("meaning", "remark")]
        if len(asserted) == len(self.statements):
            return as_sentence(" ".join(self.answer.split())) if asserted else ""
        return " ".join(as_sentence(one.text) for one in asserted)

    def texts(self) -> list[str]:
        senses = [sense for senses in self.senses.values() for sense in senses]
        return list(filter(None, [*senses, self.literal, self.idiom, self.whole, *self.readings, *self.offered]))

    def choose(self, vectors: Mapping[str, Any]) -> None:
        """Keeps the readings that are near the gold, and nearer to it than to the idiom's own words."""
        self._vectors = vectors
        candidates = [self._candidate(text, written) for text, written in self.readings.items()]
        if not candidates:
            return
        candidates.sort(key=lambda one: -one.cosine)
        whole = self._candidate(self.whole, self.whole)
        if whole.cosine >= candidates[0].cosine:
            # A gold of several clauses is not met by one of them, so a rewording of all of it is read as one.
            if whole.sense == whole.gold and whole.cosine >= LIMITS.reworded:
                candidates = [whole]
            elif not self._has_asides():
                candidates.insert(0, whole)
        self._finding = Finding(0.0, self._fault(candidates[0]), candidates[0].text)
        self._candidates = [one for one in candidates if not self._fault(one)][: LIMITS.candidates]

    def _has_asides(self) -> bool:
        """Whether some remark, such as an example, is no reading. It must earn nothing as part of the whole either."""
        return any(one.role == "remark" and as_sentence(one.text) not in self.readings for one in self.statements)

    def _candidate(self, text: str, written: str) -> Candidate:
        pairs = [(gold, sense) for gold, senses in self.senses.items() for sense in senses]
        gold, sense = max(pairs, key=lambda pair: self._cosine(text, pair[1]))
        return Candidate(text, written, gold, sense, self._cosine(text, sense))

    def _cosine(self, one: str, other: str) -> float:
        return float(self._vectors[one] @ self._vectors[other]) if one and other else 0.0

    def _fault(self, one: Candidate) -> str:
        """Why the NLI model need not read it, if there is a reason."""
        if self._is_literal(one):
            return "it gives the literal reading"
        # The NLI model often overlooks a negation that stands before the gold's own words.
        if opens_with_negation(one.text) and not has_negation(one.sense) and one.cosine >= LIMITS.mistaken:
            return "it denies the meaning"
        if self._cosine(one.text, self.idiom) > max(one.cosine, LIMITS.reworded):
            return "it repeats the idiom"
        return "it is about something else" if one.cosine < LIMITS.related else ""

    def _is_literal(self, one: Candidate) -> bool:
        """An idiom whose words all but say its meaning has no contrast."""
        if self._cosine(self.literal, one.sense) >= LIMITS.reworded:
            return False
        return self._cosine(one.text, self.literal) > max(one.cosine + LIMITS.margin, LIMITS.mistaken)

    def _is_vague(self, one: Candidate) -> bool:
        nearest = max(self._cosine(one.text, empty) for empty in EMPTY_PHRASES)
        return nearest > max(one.cosine + LIMITS.margin, LIMITS.mistaken)

    def agreement_pairs(self) -> list[Pair]:
        follows = [(one.gold, one.text) for one in self._candidates]
        both_ways = [one for one in self._candidates if one.cosine >= LIMITS.close or self._is_vague(one)]
        return follows + [(one.text, one.sense) for one in both_ways]

    def pick(self, relations: Mapping[Pair, Relation], threshold: float) -> None:
        """Takes the statement that agrees best with the gold."""
        findings = {one: self._agreement(one, relations, threshold) for one in self._candidates}
        if findings:
            best = max(findings, key=lambda one: findings[one].score)
            self._finding = findings[best]
            self._best = best if self._finding.score >= threshold else None

    def _agreement(self, one: Candidate, relations: Mapping[Pair, Relation], threshold: float) -> Finding:
        """A right statement says less than the gold and follows from it, or says more and entails it."""
        follows, contradicts = relations[one.gold, one.text]
        is_vague = self._is_vague(one)
        entails = relations[one.text, one.sense].entails if one.cosine >= LIMITS.close or is_vague else 0.0
        if is_vague and follows >= threshold > entails:
            return Finding(entails, "it is too vague", one.text)
        if is_vague:
            score = min(follows, entails)
        elif entails >= LIMITS.certain and contradicts < LIMITS.contradicted:
            score = max(follows, entails)
        elif one.cosine >= LIMITS.reworded and follows < LIMITS.certain:
            score = follows * entails
        else:
            score = follows
        reason = "it agrees with the gold" if score >= threshold else "it does not agree with the gold"
        return Finding(score, reason, one.text)

    def doubts(self) -> list[Pair]:
        """What could still cost a right statement its score: its frame, and the other meanings on offer."""
        if self._best is None:
            return []
        others = [(self._best.gold, text) for text in self._others()]
        return [*self._framing(), *others[: 2 * LIMITS.candidates]]

    def _framing(self) -> list[Pair]:
        assert self._best
        is_bare = as_sentence(self._best.written.removeprefix("Meaning:")) == self._best.text
        return [] if is_bare else [(self._best.written, self._best.sense)]

    def _others(self) -> dict[str, float]:
        """The offered meanings that are neither the gold reworded nor the literal reading, with their cosines."""
        candidates = [self._candidate(text, text) for text in self.offered]
        golds = " ".join(self.senses).lower()
        others = [
            one
            for one in candidates
            if one.cosine < LIMITS.reworded and one.text[:-1].lower() not in golds and not self._is_literal(one)
        ]
        # The right statement may be among them, in other words than the gold's.
        is_allowed = len(others) <= LIMITS.other_meanings or len(candidates) <= LIMITS.other_meanings + 1
        return {} if is_allowed else {one.text: one.cosine for one in others}

    def finding(self, relations: Mapping[Pair, Relation]) -> Finding:
        if self._best is None:
            return self._finding
        if any(relations[pair].contradicts >= LIMITS.contradicted for pair in self._framing()):
            return Finding(0.0, "it denies the meaning", self._best.written)
        wrong = 0
        for text, cosine in self._others().items():
            relation = relations.get((self._best.gold, text))
            is_supported = relation and relation.entails >= LIMITS.contradicted
            elaborates = relation and cosine >= LIMITS.close and relation.contradicts < LIMITS.contradicted
            wrong += not (is_supported or elaborates)
        if wrong > LIMITS.other_meanings:
            return Finding(0.0, f"it offers {wrong} other meanings too", self._best.text, among_others=True)
        return self._finding


def _senses(gold: str) -> list[str]:
    """The whole gold first. A dictionary parts its senses with semicolons."""
    parts = [part for part in gold.split(";") if any(map(str.isalnum, part))]
    return list(dict.fromkeys(map(as_sentence, [gold, *parts])))


def _passage(neighbours: Sequence[Statement]) -> str:
    return " ".join(one.written for one in neighbours if one.role != "literal")


def examine(models: Any, examinations: Sequence[Examination], threshold: float) -> list[Finding]:
    """Takes all the examinations through their stages. `models` has `vectors` and `relations`, as MeaningModels."""
    vectors = models.vectors([*EMPTY_PHRASES, *(text for one in examinations for text in one.texts())])
    for one in examinations:
        one.choose(vectors)
    relations = models.relations([pair for one in examinations for pair in one.agreement_pairs()])
    for one in examinations:
        one.pick(relations, threshold)
    doubts = [pair for one in examinations for pair in one.doubts()]
    relations |= models.relations([pair for pair in doubts if pair not in relations])
    # Each sees only the pairs that it asked for, so that no verdict depends on its batch.
    return [one.finding({pair: relations[pair] for pair in one.doubts()}) for one in examinations]
