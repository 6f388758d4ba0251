import re

import pytest

from docs import write_settings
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
