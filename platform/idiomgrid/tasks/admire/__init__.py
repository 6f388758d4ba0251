"""AdMIRe: put five pictures in order of how well they show a compound as a sentence uses it."""

from idiomgrid.data.admire_release import read_release as read
from idiomgrid.tasks.admire.planning import VARIANTS, outside_steps, steps, warnings
from idiomgrid.tasks.admire.scoring import score_files

__all__ = ["VARIANTS", "WHERE_TO_GET_DATA", "outside_steps", "read", "score_files", "steps", "warnings"]

WHERE_TO_GET_DATA = (
    "Download AdMIRe's Subtask A from https://doi.org/10.15131/shef.data.28436600, unpack it, and name the folder."
)
