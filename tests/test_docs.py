import json
import re
import subprocess
import sys

import pytest

import idiomgrid
from docs import write_settings
from idiomgrid.cli import COMMANDS
from tests.grids import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def test_the_reference_of_settings_is_current():
    assert write_settings.PAGE.read_text(encoding="utf-8") == write_settings.page(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.M) if anchor and file.exists() else []
        anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
        if not file.exists() or anchor not in {"", *anchors}:
            broken.append(f"{target}#{anchor}")
    assert not broken


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    built = subprocess.run(command, cwd=REPOSITORY, capture_output=True, encoding="utf-8")
    assert built.returncode == 0, built.stderr
    return folder


@pytest.mark.slow
def test_the_sites_search_finds_every_command_and_public_name(site):
    index = json.loads((site / "search/search_index.json").read_text(encoding="utf-8"))
    places = {entry["location"] for entry in index["docs"]}
    commands = [*COMMANDS, "export", "store-merge", "ratings-report"]
    assert {f"docs/commands.html#idiomgrid-{name}" for name in commands} <= places
    assert {f"docs/python.html#idiomgrid.{name}" for name in idiomgrid.__all__} <= places


@pytest.mark.slow
def test_the_site_has_every_file_that_it_loads_or_links_to(site):
    for page in site.rglob("*.html"):
        if page.name == "404.html":  # A server shows it at any depth, so its paths start from the root.
            continue
        text = page.read_text(encoding="utf-8")
        loaded = re.findall(r'<(?:script|link|img)\b[^>]* (?:src|href)="([^"]+)"', text)
        linked = re.findall(r'<a\b[^>]* href="(?!https?:)([^"#]+)', text)
        assert loaded
        assert not [path for path in [*loaded, *linked] if not (page.parent / path).exists()], page.name
    for sheet in site.rglob("*.css"):
        assert not re.search(r"""(url\(|@import )["']?(https?:)?//""", sheet.read_text(encoding="utf-8")), sheet.name
