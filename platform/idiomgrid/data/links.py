"""Which rows are not independent of each other."""

from collections.abc import Sequence


def linked_groups(keys: Sequence[Sequence[str]]) -> list[str]:
    """Each row's group, where rows that share any key, directly or through other rows, are one group."""
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        while leaders.setdefault(key, key) != key:
            # Skipping a level on the way up keeps the chains short.
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    for row in keys:
        found = {leader(key) for key in row}
        leaders.update(dict.fromkeys(found, min(found)))
    return [leader(row[0]) for row in keys]
