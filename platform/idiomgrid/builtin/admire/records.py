"""AdMIRe's rows: a compound in a sentence, and five pictures to put in order."""

import re
from collections.abc import Collection, Sequence
from typing import Literal, Self

from pydantic import BaseModel, field_validator

from idiomgrid import InputError, Problems, Record, TableRow
from idiomgrid.builtin.admire.settings import Part
from idiomgrid.text import match_key

SENSES = ("literal", "idiomatic")
CANDIDATES = 5


class Candidate(BaseModel, frozen=True, extra="forbid"):
    name: str
    caption: str
    picture: str | None = None


class RankingItem(Record):
    part: Part
    compound: str
    sentence: str
    candidates: tuple[Candidate, ...] = ()
    sense: Literal["literal", "idiomatic"] | None = None
    order: tuple[str, ...] | None = None
    """The candidates' names, best first. None in a blind file."""

    @field_validator("candidates")
    @classmethod
    def _canonical(cls, candidates: tuple[Candidate, ...]) -> tuple[Candidate, ...]:
        """No ranker can learn from the file's order of candidates, and no tie depends on it."""
        return tuple(sorted(candidates, key=lambda candidate: (candidate.caption, candidate.name)))

    @property
    def phrase(self) -> str:
        """The compound, less the number that AdMIRe 2 gives to a repeated one."""
        return re.sub(r" \d$", "", self.compound)

    @property
    def group(self) -> str:
        return match_key(self.phrase)

    @property
    def links(self) -> tuple[str, ...]:
        return (self.group,)

    @property
    def picture_names(self) -> tuple[str, ...]:
        return tuple(candidate.picture for candidate in self.candidates if candidate.picture)

    @property
    def gold(self) -> list[int]:
        """The candidates' indices, best first."""
        names = [candidate.name for candidate in self.candidates]
        return [names.index(name) for name in self.order or ()]

    def labelled(self, row: TableRow, problems: Problems) -> Self:
        sense, order = row.cells["sentence_type"].lower() or None, None
        if sense and sense not in SENSES:
            problems.add(row.where, f"sentence_type is {row.cells['sentence_type']!r}, not {' or '.join(SENSES)}")
        with problems.at(row.where):
            order = parse_order(row.cells["expected_order"], [candidate.name for candidate in self.candidates])
        return self.model_copy(update={"sense": sense, "order": order})


def parse_order(text: str, names: Collection[str]) -> tuple[str, ...]:
    """Five different pictures, which are `names` if there are any."""
    order = tuple(filter(None, (name.strip(" '\"‘’“”") for name in re.split(r"[,;\n]", text.strip("[]()")))))
    mistakes = [f"expected_order repeats picture {name!r}" for name in repeated(order)]
    mistakes += [f"expected_order has the unknown picture {name!r}" for name in order if names and name not in names]
    mistakes += [f"expected_order lacks picture {name!r}" for name in names if order and name not in order]
    if mistakes or len(order) != CANDIDATES:
        raise InputError(*mistakes or [f"expected_order lists {len(order)} pictures, not {CANDIDATES}"])
    return order


def repeated(names: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name and names.count(name) > 1]
