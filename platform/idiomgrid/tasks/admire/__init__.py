"""AdMIRe: put five pictures in order of how well they show a compound as a sentence uses it."""

from idiomgrid.data.admire import Question
from idiomgrid.data.admire_release import read_release
from idiomgrid.tasks.admire import planning, scoring
from idiomgrid.tasks.base import Method, Task, method, task


class Ranker(Method):
    """Orders a row's pictures."""


for _name in planning.VARIANTS:
    method(_name)(Ranker)


@task("admire")
class Admire(Task):
    record_type, method_type = Question, Ranker
    metrics = ("top1", "dcg", "ndcg", "spearman")
    first_benchmark = "admire"
    where_to_get_data = (
        "Download AdMIRe's Subtask A from https://doi.org/10.15131/shef.data.28436600, unpack it, and name the folder."
    )
    read = staticmethod(read_release)
    steps = staticmethod(planning.steps)
    outside_steps = staticmethod(planning.outside_steps)
    warnings = staticmethod(planning.warnings)
    score_files = staticmethod(scoring.score_files)
