"""What a test set is called, and which of its items were scored."""

import re
from collections.abc import Sequence

import langcodes

from idiomgrid.store.cells import CellRecord

MOST_LANGUAGES = 3
MOST_NAMES = 3


def listed(names: Sequence[str]) -> str:
    """`a, b and c`. Of many names, the first few and a count of the others."""
    if len(names) > MOST_NAMES + 1:
        names = [*names[:MOST_NAMES], f"{len(names) - MOST_NAMES} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def language_name(code: str) -> str:
    if code == "bn":
        return "Bengali"  # As its data sets and papers call it. Unicode's name is Bangla.
    return langcodes.get(code).display_name() if langcodes.tag_is_valid(code) else code


def short_name(record: CellRecord) -> str:
    """`mabl-hi`, whether it ran by itself or in a suite."""
    suite, _, condition = record.benchmark.partition("/")
    return condition if condition and len(condition) > 3 else "-".join(filter(None, [suite, condition]))


def set_name(record: CellRecord) -> str:
    """`MABL (Hindi)`: the title, and what the condition and the languages add to it."""
    codes = record.data.languages if record.data else []
    title = (record.data and record.data.title) or short_name(record)
    known = re.findall(r"\w+", title.lower())
    rest = [word for word in re.findall(r"\w+", record.benchmark.partition("/")[2]) if word.lower() not in known]
    details = [word for word in rest if word not in codes]
    if len(codes) <= MOST_LANGUAGES and (codes != ["en"] or "en" in rest):
        details += [name for name in map(language_name, codes) if name not in title]
    return f"{title} ({', '.join(details)})" if details else title


def about(record: CellRecord) -> str:
    """What the set asks, who made it, and in which languages."""
    data = record.data
    if data is None:
        return ""
    sentences = [
        data.asks and (data.asks if data.asks.endswith((".", "?")) else f"{data.asks}."),
        data.makers and f"By {data.makers}.",
        data.licence and f"Licence: {data.licence}.",
        data.languages and f"In {', '.join(map(language_name, data.languages))}.",
    ]
    return " ".join(map(str, filter(None, sentences)))


def sample(parts: Sequence[tuple[CellRecord, int]], split: str) -> str:
    """How many items, of which split, and whether a sample. The parts are of one set, each with its scored items."""
    data, count = parts[0][0].data, sum(items for _, items in parts)
    if data is None:
        return f"{count:,} items, scored as the {split} split"
    total = sum((record.data and record.data.sampled_from) or items for record, items in parts)
    split = data.split if split in ("test", "validation") else split
    items = "items" if data.folds or split == "all" else f"{split} items"
    size = f"a sample of {count:,} of the {total:,}" if total > count else f"{count:,}"
    text = f"{size} {items}"
    if data.folds:
        text += f", by {data.folds}-fold cross-validation"
    elif data.split_is_ours:
        text += " of our own split"
    if data.our_protocol:
        text += ", under our own protocol"
    return text


def slug(text: str) -> str:
    """Safe in an address, a label and a file's name."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")


def unique(names: Sequence[str]) -> list[str]:
    """The names, with a number after each that came before. An empty one is `set`."""
    found: list[str] = []
    for name in names:
        stem = name or "set"
        candidate, number = stem, 1
        while candidate in found:
            number += 1
            candidate = f"{stem}-{number}"
        found.append(candidate)
    return found
