"""How much of a row a model has seen in training. AdMIRe's extended sets reuse the training compounds and pictures."""

from collections.abc import Callable, Sequence
from enum import IntEnum

from idiomgrid import Partition
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.text import match_key

PictureDigest = Callable[[str], str]
"""From a candidate's `picture` to the digest of its file."""


class Exposure(IntEnum):
    """From the least to the most. With a seen candidate, the compound is new."""

    UNSEEN = 0
    SEEN_CANDIDATE = 1
    SEEN_COMPOUND = 2

    @property
    def label(self) -> str:
        """As reports show it, such as `seen compound`."""
        return self.name.lower().replace("_", " ")


def exposures(
    trained: Sequence[RankingItem],
    trained_digest: PictureDigest,
    rows: Sequence[RankingItem],
    own_digest: PictureDigest,
) -> list[Exposure]:
    """What a model that learnt from the `trained` rows has seen of each of the `rows`."""
    compounds = {row.group for row in trained}
    candidates = {key for row in trained for key in _candidate_keys(row, trained_digest)}
    found = []
    for row in rows:
        if row.group in compounds:
            found.append(Exposure.SEEN_COMPOUND)
        elif candidates & _candidate_keys(row, own_digest):
            found.append(Exposure.SEEN_CANDIDATE)
        else:
            found.append(Exposure.UNSEEN)
    return found


def exposures_by_id(partitions: Sequence[Partition[RankingItem]], digest_of: PictureDigest) -> dict[str, Exposure]:
    """For each evaluated row, what the models of its own fold have seen of it."""
    found: dict[str, Exposure] = {}
    for partition in partitions:
        seen = exposures(partition.train, digest_of, partition.evaluated, digest_of)
        found.update(zip([row.id for row in partition.evaluated], seen, strict=True))
    return found


def seen_note(seen: Sequence[Exposure], noun: str = "rows") -> str:
    """Says how many of some rows were seen. Empty if none was."""
    counts = {
        "a compound": seen.count(Exposure.SEEN_COMPOUND),
        "a new compound but a candidate": seen.count(Exposure.SEEN_CANDIDATE),
    }
    parts = [f"{count} of {len(seen)} {noun} have {what} seen in training" for what, count in counts.items() if count]
    return ", and ".join(parts)


def _candidate_keys(row: RankingItem, digest_of: PictureDigest) -> set[str]:
    """A candidate is known by its caption or by its picture's bytes. Its file name may be anything."""
    captions = {match_key(candidate.caption) for candidate in row.candidates}
    return captions | set(map(digest_of, row.picture_names))
