"""The trap's own accuracies, which make one pick from all rotations of a question.

A small model's liking for one letter can outweigh all that it thinks of the options. Its pick in each rotation is then
the same place, which is every option once, and a model that favours the literal reading would seem to be at chance.
"""

from idiomgrid import metric
from idiomgrid.builtin.choice.accuracy import Accuracy
from idiomgrid.builtin.choice.metrics import PairAccuracy

metric(
    "trap/accuracy",
    label="Accuracy",
    meaning="The share of idioms whose meaning has the highest score over all rotations, or is the option named.",
    leads=True,
    pools_rotations=True,
)(Accuracy)

metric("trap/pair_accuracy", label="Pair accuracy", reads=("pair",), pools_rotations=True)(PairAccuracy)
