"""The terms that a report explains where they first appear. A metric adds its own in its `glossary`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from idiomgrid.report.findings import FLOOR
from idiomgrid.report.tables import Table

TERMS = {
    "Floor": (r"^[Ff]loor$", f"{FLOOR.capitalize()}, as by a guess. A model must beat it to show any."),
    "Variant": (r"^Variant$", "The way in which a model was run: as it is, or after training with some method."),
    "Seeds": (r"^Seeds$", "How often a row was run, each time with other random numbers."),
    "LoRA": (r"\bLoRA\b", "Low-rank adaptation: small added matrices are trained, and the model's own weights stay."),
    "p": (
        r"^(Paired )?p$",
        "The p-value: the chance of so large a difference if there really were none. Below 0.05 counts as shown.",
    ),
    "Paired p": (r"^Paired p$", "Compares two rows item by item."),
    "Holm p": (
        r"^Holm p$",
        "The p-value, raised to allow for the number of pairs compared. The conclusion goes by it.",
    ),
    "Welch p": (r"^Welch p$", "The p-value of the difference between the seeds' scores."),
    "Power": (r"% power", "The chance that a test on this many items finds a difference that is really there."),
    "ROUGE": (
        r"ROUGE|\bR-[12L]",
        "Recall-Oriented Understudy for Gisting Evaluation (R): words shared with the gold answer.",
    ),
    "BLEU": (r"BLEU|\bB-[123]", "Bilingual Evaluation Understudy (B): runs of words that are also in the gold answer."),
    "PMI": (r"\bPMI\b", "Pointwise mutual information: how much likelier the item makes an option than it is alone."),
    "Decoy": (r"(?i)decoy", "A wrong meaning, taken from another item, against which the right one must stand out."),
}
"""Each term, to the pattern of a text that uses it, and its meaning."""


class Glossary:
    """Explains each term once, so it must be given a report's texts in the order in which they are read."""

    def __init__(self) -> None:
        self._unexplained = dict(TERMS)

    def new_terms(self, texts: Iterable[str]) -> dict[str, str]:
        """The meanings of the terms that these texts are the first to use."""
        text = "\n".join(texts)
        found = [term for term, (pattern, _) in self._unexplained.items() if re.search(pattern, text, re.MULTILINE)]
        return {term: self._unexplained.pop(term)[1] for term in found}

    def new_in_table(self, table: Table) -> dict[str, str]:
        names = [entry.text for row in table.baselines for entry in row[: table.names]]
        return self.new_terms([*table.header, *names, *table.notes])


def used_terms(terms: Mapping[str, str], texts: Iterable[str]) -> dict[str, str]:
    """Those of the plug-ins' terms that stand in these texts as whole words, with their meanings."""
    text = "\n".join(texts)
    return {term: meaning for term, meaning in terms.items() if re.search(rf"(?<!\w){re.escape(term)}(?!\w)", text)}


def explained(tables: Sequence[Table]) -> list[Table]:
    """The tables, each with notes on the terms that it is the first to use."""
    glossary, found = Glossary(), []
    for table in tables:
        notes = [f"{term}: {meaning}" for term, meaning in glossary.new_in_table(table).items()]
        found.append(replace(table, notes=[*table.notes, *notes]))
    return found
