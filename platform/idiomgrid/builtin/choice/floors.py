"""The floors of a choice that need no model."""

from collections import Counter
from collections.abc import Sequence

from idiomgrid import Answers
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.trials import Picks

MEANINGS = {
    "chance": "An option at random: the expected score.",
    "majority": "Always the commonest answer of the train rows or, without any, of the evaluated rows.",
    "longest": "Always the option with the most characters.",
    "options_only": "The same model's choice among the options when it is shown nothing else.",
    "no_picture": "The same model's choice when it is not shown the question's pictures.",
}


def are_labels(questions: Sequence[Question]) -> bool:
    """Whether all questions have the same options."""
    return len({frozenset(question.options) for question in questions}) == 1


def by_chance(questions: Sequence[Question]) -> Picks:
    """Every option once, so that the mean over the picks is the expected score."""
    return [range(len(question.options)) for question in questions]


def longest(questions: Sequence[Question]) -> Picks:
    """Of equally long options the last in the alphabet, so that their order decides nothing."""
    picks = []
    for question in questions:
        option = max(question.options, key=lambda text: (len(text), text))
        picks.append([question.options.index(option)])
    return picks


def majority(answers: Answers) -> Picks:
    """The commonest label where every row has the same options, or else the commonest place."""
    questions = answers.records
    by_label = are_labels(questions)
    folds = [(part.train, part.evaluated) for part in answers.partitions] or [([], list(questions))]
    picks = {}
    for train, evaluated in folds:
        counts = Counter(question.description if by_label else question.answer for question in train or evaluated)
        for question in evaluated:
            names = list(question.options if by_label else range(len(question.options)))
            commonest = max(names, key=lambda name: (counts[name], str(name)))
            picks[question.id] = names.index(commonest)
    return [[picks[question.id]] for question in questions]
