"""Sorts a method's calls by the item that each is about. This decides what is shown, and no score.

A method is handed many items at once, and its calls do not name them. Giving it one item at a time would tell, but
would change what a method computes over all its items. So a call goes to the item whose words, picture or earlier
reply it quotes at the greatest length. Among equals, its turn decides.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from idiomgrid.api.requests import Call, Likelihood, Request

MOST_SHARERS = 16
"""A call that may be about any of these many items is listed with each. With more, it is listed with the first."""


def calls_of_each(items: Sequence[Any], batches: Sequence[Sequence[Call]]) -> list[list[Call]]:
    """Each item's calls, in the order in which they were made.

    Args:
        items: As the method was handed them.
        batches: A list of calls for each time that the method asked.
    """
    quotable = [{item.text, *item.prompt.texts, *map(str, item.prompt.pictures)} - {""} for item in items]
    found: list[list[Call]] = [[] for _ in items]
    batches = [batch for batch in batches if batch]
    for batch, turns in zip(batches, _turns(batches, len(items)), strict=True):
        owners = [_owners(call.request, turn, items, quotable) for call, turn in zip(batch, turns, strict=True)]
        for call, indices in zip(batch, owners, strict=True):
            for index in indices:
                found[index].append(call)
                if isinstance(call.response, str) and call.response.strip():
                    quotable[index].add(call.response.strip())
    return found


def _turns(batches: Sequence[Sequence[Call]], item_count: int) -> list[list[int | None]]:
    """For each call, the item whose turn it is, where the method has evidently gone through the items in order.

    Either it asks once for each item, or it asks equally many things about each item at once.
    """
    totals = Counter(type(batch[0].request) for batch in batches)
    seen = Counter[type]()
    turns: list[list[int | None]] = []
    for batch in batches:
        kind = type(batch[0].request)
        per_item, remainder = divmod(len(batch), item_count)
        if totals[kind] == item_count:
            turns.append([seen[kind]] * len(batch))
        else:
            turns.append([None if remainder else place // per_item for place in range(len(batch))])
        seen[kind] += 1
    return turns


def _owners(request: Request, turn: int | None, items: Sequence[Any], quotable: Sequence[set[str]]) -> list[int]:
    text = "\n".join([*request.prompt.texts, *map(str, request.prompt.pictures)])
    # The usual case, which spares a search through all the items.
    if turn is not None and any(_quotes_whole(text, words) for words in quotable[turn]):
        return [turn]
    lengths = [sum(len(words) for words in own if words in text) for own in quotable]
    longest = max(lengths)
    candidates = [index for index, length in enumerate(lengths) if length == longest]
    if turn is not None and turn in candidates:
        return [turn]
    if isinstance(request, Likelihood):
        scored = request.continuation.strip()
        candidates = [index for index in candidates if scored in getattr(items[index], "options", ())] or candidates
    return candidates if len(candidates) <= MOST_SHARERS else candidates[:1]


def _quotes_whole(text: str, words: str) -> bool:
    """Whether the words stand in the text, and not merely as the beginning of a longer word."""
    _, found, after = text.partition(words)
    return bool(found) and not after[:1].isalnum()
