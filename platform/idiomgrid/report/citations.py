"""The references of a paper: what its sets, methods and metrics cite, as BibTeX."""

import re
from collections.abc import Iterable

from idiomgrid.api.metrics.base import Description
from idiomgrid.report.latex import escaped
from idiomgrid.report.naming import slug
from idiomgrid.spec.base import digest
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.store import migrate
from idiomgrid.store.cells import CellRecord


class References:
    """Each method gives the LaTeX that cites something, which is empty if it has no citation, and keeps the entries."""

    def __init__(self) -> None:
        text = (SHIPPED / "references.bib").read_text(encoding="utf-8")
        self._shipped = {_key(entry): entry for entry in re.findall(r"^@.*?^\}", text, re.DOTALL | re.MULTILINE)}
        self._cited: dict[str, str] = {}

    @property
    def bibtex(self) -> str:
        """The entries that have been cited."""
        return "".join(f"{entry}\n\n" for entry in self._cited.values())

    def of_set(self, record: CellRecord) -> str:
        """Cites a cell's task and data."""
        citations = migrate.presentation(record).set_citations
        return self._cite(self._entry(citation, f"set-{digest(citation)[:8]}") for citation in citations)

    def of_method(self, record: CellRecord) -> str:
        """Cites a cell's method."""
        citation = migrate.presentation(record).method_citation
        return self._cite([self._entry(citation, slug(record.method or record.variant))] if citation else [])

    def of_metric(self, key: str, metric: Description) -> str:
        """Cites a metric. A citation in words stands for the shipped entries whose keywords it holds."""
        if not metric.citation:
            return ""
        named = [] if _is_bibtex(metric.citation) else self._named_in(metric.citation)
        return self._cite(named or [self._entry(metric.citation, slug(key))])

    def _entry(self, citation: str, key_of_note: str) -> str:
        """A citation is BibTeX, or the key of a shipped entry, or else is kept as a note under the given key."""
        if _is_bibtex(citation):
            return citation.strip()
        return self._shipped.get(citation) or f"@misc{{{key_of_note},\n  note = {{{escaped(citation)}}}\n}}"

    def _named_in(self, citation: str) -> list[str]:
        words = set(re.findall(r"\w+", citation))
        found = []
        for entry in self._shipped.values():
            keywords = re.search(r"keywords = \{(.*?)\}", entry)
            if keywords and any(set(keyword.split()) <= words for keyword in keywords[1].split("; ")):
                found.append(entry)
        return found

    def _cite(self, entries: Iterable[str]) -> str:
        by_key = {_key(entry): entry for entry in entries}
        self._cited |= by_key
        return rf"~\cite{{{','.join(by_key)}}}" if by_key else ""


def _is_bibtex(citation: str) -> bool:
    return citation.lstrip().startswith("@")


def _key(entry: str) -> str:
    return entry.partition("{")[2].partition(",")[0].strip()
