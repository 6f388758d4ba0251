"""All that is known of older stores. Nothing here writes to one, and nothing here runs a plug-in.

| release | manifests | lacks |
| --- | --- | --- |
| 0e3d074 | format 1 | Recipes in its cells, and descriptions in its scores |
| f10e343 | format 1 | Each metric's picks in the scores of a choice |
| 9da3074 | format 2 | |

An older artifact may hold a result that has since been corrected. Such results are recognised here from what was
stored, by rules that never change. Scoring again is free, so a doubtful score is marked; a training is marked only
where its curve shows the fault.

The rest of idiomgrid reads an older store through the names below, and sees it as today's release would write it.
"""

from idiomgrid.store.migrate.cells import (
    prediction_settings,
    presentation,
    recipes,
    run_tag,
    sweep_winner,
    was_asked_for_letters,
)
from idiomgrid.store.migrate.choices import picks_from_texts
from idiomgrid.store.migrate.data import KEPT_SPLITS, has_used, possible_orders
from idiomgrid.store.migrate.defaults import earlier_default
from idiomgrid.store.migrate.first_scores import lacks_further_references
from idiomgrid.store.migrate.methods import Diagnosis, older_diagnosis
from idiomgrid.store.migrate.outdated import is_outdated
from idiomgrid.store.migrate.prompting import was_fed_wrongly, without_corrections
from idiomgrid.store.migrate.rankings import asking_settings, ranking_identity
from idiomgrid.store.migrate.scores import added_columns, summary

__all__ = [
    "KEPT_SPLITS",
    "Diagnosis",
    "added_columns",
    "asking_settings",
    "earlier_default",
    "has_used",
    "is_outdated",
    "lacks_further_references",
    "older_diagnosis",
    "picks_from_texts",
    "possible_orders",
    "prediction_settings",
    "presentation",
    "ranking_identity",
    "recipes",
    "run_tag",
    "summary",
    "sweep_winner",
    "was_asked_for_letters",
    "was_fed_wrongly",
    "without_corrections",
]
