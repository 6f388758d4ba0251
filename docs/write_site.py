"""The hooks by which MkDocs makes a site of the manual: `make site`."""

import re
import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

REPOSITORY = Path(__file__).resolve().parents[1]
# MkDocs loads this file by its path, and not as a part of the package `docs`.
sys.path.insert(0, str(REPOSITORY))

from docs import write_references, write_settings  # noqa: E402

_LINKED_PATH = re.compile(r"\]\((?!\w+:)([^)#]+)")


def _with_linked_files(first: list[Path]) -> set[Path]:
    """These files, and every file of the repository that their links lead to, directly or through other pages."""
    found, waiting = set(), list(first)
    while waiting:
        file = waiting.pop().resolve()
        # MkDocs itself reports a link that leads nowhere.
        if file in found or not file.is_file() or not file.is_relative_to(REPOSITORY):
            continue
        found.add(file)
        if file.suffix == ".md":
            waiting += [file.parent / path for path in _LINKED_PATH.findall(file.read_text(encoding="utf-8"))]
    return found


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Lays the site out as the repository is, so that one link works in both, also to a file outside docs/."""
    manual = [file for file in files if file.src_dir == config.docs_dir]
    for file in manual:
        files.remove(file)
    paths = [Path(file.abs_src_path) for file in manual if file.inclusion.is_included()]
    for path in sorted(_with_linked_files([REPOSITORY / "README.md", *paths])):
        name = path.relative_to(REPOSITORY).as_posix()
        file = File(name, str(REPOSITORY), config.site_dir, config.use_directory_urls)
        # A page in docs/ must be in the menu. A README that a page merely links to need not be.
        is_of_manual = path.parent in (REPOSITORY, REPOSITORY / "docs")
        file.inclusion = InclusionLevel.INCLUDED if is_of_manual else InclusionLevel.NOT_IN_NAV
        files.append(file)
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Makes the references from the code as it is now."""
    match page.file.src_uri:
        case "docs/settings.md":
            return write_settings.page()
        case "docs/commands.md":
            return f"{markdown}\n{write_references.commands()}"
        case "docs/python.md":
            return f"{markdown}\n{write_references.python_names()}"
    return markdown
