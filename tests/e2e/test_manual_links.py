"""The README and the docs point only at what exists."""

import re

import pytest
from harness import ROOT
from manual import PAGES, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    """As GitHub derives them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_the_files_that_it_names_exist(page):
    folders = "client|deploy|docs|examples|graph|kernels|protos|server|tests|tools"
    for path in re.findall(rf"(?<=[` ])(?:{folders})/[\w./-]*\w(?=[` \n])", page.read_text()):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*?\]\((.*?)\)", prose(ROOT / "README.md"), re.MULTILINE))
    assert listed == {str(page.relative_to(ROOT)) for page in PAGES} - {"README.md"}
