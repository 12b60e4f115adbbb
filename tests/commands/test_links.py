"""The README and the manual lead only to what exists."""

import re

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def list_links(page):
    links = re.findall(r"\]\(([^)]*)\)", page.read_text())
    return [link for link in links if not link.startswith("https:")]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
    return anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_each_link_has_its_page_and_heading():
    links = [(page, link) for page in PAGES for link in list_links(page)]
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_each_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(list_links(PAGES[0]))
