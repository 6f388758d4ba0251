"""Which option an answer names: by its text, its column, its letter or its number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from idiomgrid import Problems
from idiomgrid.builtin.choice.alphabets import LATIN, letter_index, with_ascii_digits
from idiomgrid.text import keyword, match_key

LETTERS = LATIN


@dataclass(frozen=True)
class Written:
    """An answer as a file gives it."""

    where: str
    text: str
    options: Sequence[str]
    headings: Sequence[str] = ()
    """The file's own names for the options' columns."""

    @property
    def number(self) -> int | None:
        match = re.fullmatch(r"\(?([0-9]{1,6})(?:\.0*)?[)।]?", with_ascii_digits(keyword(self.text)))
        return int(match[1]) if match else None

    @property
    def letter(self) -> int | None:
        """The place of the letter, in the Latin, Devanagari, Bengali or Thai order of options."""
        match = re.fullmatch(r"\(?(.)[)।]?", keyword(self.text))
        return letter_index(match[1]) if match else None

    @property
    def by_text(self) -> int | None:
        """Punctuation and case are overlooked, unless the answer could be a number or they part two options."""
        if self.text in self.options:
            return self.options.index(self.text)
        alike = {option for option in self.options if match_key(option) == match_key(self.text)}
        return self.options.index(min(alike)) if len(alike) == 1 and any(map(str.isalpha, self.text)) else None

    def readings(self, first: int | None) -> dict[str, int]:
        """The option's index in each notation that names one."""
        key = match_key(self.text)
        columns = {f"option{index + 1}": index for index in range(len(self.options))}
        columns |= {match_key(heading): index for index, heading in enumerate(self.headings)}
        found = {
            "text": self.by_text,
            "column": columns.get(key) if self.number is None else None,
            "letter": self.letter,
            "number": None if self.number is None or first is None else self.number - first,
        }
        return {name: index for name, index in found.items() if index is not None and 0 <= index < len(self.options)}


def _first_number(answers: Sequence[Written]) -> int | None:
    """A 0 shows that the numbers start there, and the count of options that they start at 1."""
    numbered = [answer for answer in answers if answer.number is not None]
    numbered = [answer for answer in numbered if answer.by_text is None] and numbered
    has_zero = any(answer.number == 0 for answer in numbered)
    has_last = any(answer.number == len(answer.options) for answer in numbered)
    return None if has_zero == has_last else int(has_last)


def named_options(answers: Sequence[Written], first_option: int | None, problems: Problems) -> list[int | None]:
    """The index of each answer's option. Where there is none, the reason is noted.

    An answer that reads two ways, as `2` does among options that are numbers, is read as all the file's others can be.
    """
    first = _first_number(answers) if first_option is None else first_option
    readings = [answer.readings(first) for answer in answers]
    common = set.intersection(*map(set, readings)) if readings else set()
    if first_option is not None and "number" in common:
        common = {"number"}
    elif common == {"text"} and all(answer.number is not None for answer in answers):
        _check_numerals(answers, problems)
    indices: list[int | None] = []
    unsure: list[Written] = []
    for answer, found in zip(answers, readings, strict=True):
        found = {name: index for name, index in found.items() if name in common} or found
        one_option = len({answer.options[index] for index in found.values()}) == 1
        indices.append(next(iter(found.values())) if one_option else None)
        if one_option:
            continue
        if found:
            ways = " and ".join(f"option{index + 1} by its {name}" for name, index in found.items())
            problems.add(answer.where, f"{answer.text!r} names {ways}; write option1, option2, … instead")
        elif first is None and answer.number is not None and answer.number <= len(answer.options):
            unsure.append(answer)
        else:
            numbers = "" if first is None else f" (numbers start at {first})"
            problems.add(
                answer.where,
                f"{answer.text[:60]!r} names none of the {len(answer.options)} options{numbers}; "
                "give an option's text, column name, letter or number",
            )
    _note_unsure(unsure, problems)
    return indices


def _check_numerals(answers: Sequence[Written], problems: Problems) -> None:
    """Among options that are numerals, every answer may be an option's text and a position too."""
    for first in (0, 1):
        positions = [answer.readings(first).get("number") for answer in answers]
        for answer, at in zip(answers, positions, strict=True) if None not in positions else ():
            if at != answer.by_text:
                advice = "for positions set data.first_option; for texts write option1, option2, … instead"
                cause = f"{answer.text!r} could be an option's text or its position, as could every answer; {advice}"
                return problems.add(answer.where, cause)
    return None


def _note_unsure(answers: Sequence[Written], problems: Problems) -> None:
    advice = "set data.first_option to 0 or 1"
    zero = next((answer for answer in answers if answer.number == 0), None)
    last = next((answer for answer in answers if answer.number == len(answer.options)), None)
    if zero and last:
        problems.add(last.where, f"{last.text!r} counts options from 1, but {zero.where} counts from 0; {advice}")
    elif answers:
        problems.add(answers[0].where, f"{answers[0].text!r} could count options from 0 or from 1; {advice}")
