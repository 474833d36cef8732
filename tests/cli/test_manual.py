"""The README and docs/: their links lead somewhere, and their sample output is what the commands print."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
FIGURE = r"(\d+\.\d+|\d+(?=%))"
"""Those vary a little between machines. Counts do not."""


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"(?:\]\(|src=\")(?!https?:)([^)\"\s]+)", prose(page))


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)


def assert_printed(sample, output):
    """However its lines are wrapped. Three dots in the sample stand for anything."""
    output = " ".join(output.split())
    for piece in sample.split("..."):
        parts = re.split(FIGURE, " ".join(piece.split()))
        found = re.search(FIGURE.join(map(re.escape, parts[::2])), output)
        assert found, f"{piece!r} is not in {output!r}"
        assert list(map(float, found.groups())) == pytest.approx(list(map(float, parts[1::2])), rel=0.1)
        output = output[found.end() :]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(README))


@pytest.mark.integration
def test_the_first_audit_and_the_readme_show_what_the_commands_print(tmp_path, weights):
    hilum = f'hilum() {{ "{sys.executable}" -m hilum "$@"; }}\n'
    printed = []
    for language, text in blocks(ROOT / "docs/first-audit.md"):
        if language == "sh":
            command = ["bash", "-c", hilum + text]
            environment = os.environ | {"COLUMNS": "100"}
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
            assert done.returncode == (1 if text.startswith("hilum audit") else 0), done.stderr
            printed.append(done.stdout)
        else:
            assert_printed(text, printed[-1])
    (sample,) = (text for language, text in blocks(README) if language == "text")
    assert_printed(sample, printed[0])
