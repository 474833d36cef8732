"""The page, drawn from a report alone: as text, and in a real browser."""

import base64
import datetime
import re
from pathlib import Path

import pytest
from browser import CHROMIUM, Browser

import hilum
from hilum.domain.evidence import Bar, Bars, Chart, Charts, Gallery, Grid, Series, Strip, Tile
from hilum.domain.report import Finding
from hilum.report.opening import opening_of
from hilum.report.page import render_page, with_command

from builders import encoded, film

RELEASED = Path(__file__).parents[1] / "releases/1/report/report.json"
COMMAND = f"hilum export '/archive/{'a-very-long-name/' * 6}<b>' --audit audit --out audit/training-set"


def released():
    return hilum.Report.model_validate_json(RELEASED.read_text())


def made_up(**changes):
    """A delivery that is accepted and has a shortcut, with one exhibit of each kind."""
    pictures = {f"key{n}": base64.b64encode(encoded(film(n), ".jpg")).decode() for n in range(3)}
    tiles = [Tile(image=key, label="normal", name=f"{'folder/' * 12}{key}.png") for key in pictures]
    line = Series(name="This dataset", style="line", x=[0, 1], y=[0.5, 0.9])
    evidence = [
        Gallery(title="Pictures", strips=[Strip(tiles=[tile]) for tile in tiles]),
        Bars(title="Cost", bars=[Bar(name="On the films that go against the view", auc=0.2, low=0.1, high=0.3)]),
        Grid(title="Wide", columns=["Balanced accuracy"] * 9, rows=[["unbreakable" * 8] * 2 + [0.5] * 7]),
        Charts(title="Curve", charts=[Chart(title="", series=[line])]),
    ]
    checks = {
        "shortcuts": Finding(status="fail", summary="A stamp gives the label away.", evidence=evidence),
        "confounders": Finding(status="warn", summary="Scanner 'B' took most cases."),
        "duplicates": Finding(status="warn", summary="2 images are copies."),
        "occlusion": Finding(status="warn", summary="Accuracy stays."),
        "segmentation": Finding(status="pass", summary="All have a mask."),
    }
    fields = {
        "date": datetime.date(2026, 3, 4),
        "decision": "accept",
        "decision_reason": "Take all 54 images.",
        "verdict": "fail",
        "headline": "Keep the delivery, but do not train on it as it is: the label can be read without the lungs.",
        "cost": "It would seem to score 0.93, and scores 0.70 against the scanner.",
        "next_step": "Weight by scanner.",
        "next_command": COMMAND,
        "checks": checks,
        "images": pictures,
    }
    return released().model_copy(update=fields | changes)


@pytest.fixture(scope="module")
def page():
    return render_page(made_up())


def test_the_page_opens_with_the_decision_the_fault_the_cost_the_step_and_the_command(page):
    words = ["4 March 2026", "do not train", "Take all 54", "A stamp", "Scanner", "0.70", "Weight by", "hilum export"]
    places = [page.index(word, page.index("<body")) for word in (*words, "Every check")]
    assert places == sorted(places)
    assert "These are 2 of 4 concerns" in page
    assert not re.search("<script|<b>'", page)


@pytest.mark.parametrize("verdict", ["fail", "warn", "inconclusive", "pass"])
def test_nothing_in_the_opening_is_green_unless_all_is_clear(verdict):
    opening = opening_of(made_up(verdict=verdict, headline="No fault was found, but not everything could be checked."))
    assert {opening.tone, opening.decision_tone}.isdisjoint({"pass", "accept"})


def test_the_first_finding_is_the_reason_for_the_verdict():
    statuses = {"privacy": "fail", "files": "warn", "duplicates": "warn", "shortcuts": "not_assessed"}
    checks = {name: Finding(status=status, summary="") for name, status in statuses.items()}
    assert list(opening_of(made_up(checks=checks, decision="send_back")).troubles) == ["privacy", "shortcuts"]


def test_the_papers_analyses_come_last_but_a_models_attention_does_not(page):
    assert page.index('id="segmentation"') < page.index('id="appendix"') < page.index('id="occlusion"')
    of_a_model = render_page(made_up(checks={"attention": Finding(status="fail", summary="", models=[])}))
    assert 'id="appendix"' not in of_a_model


def test_a_picture_is_in_the_page_once(page):
    assert [page.count(picture) for picture in made_up().images.values()] == [1, 1, 1]


def test_a_score_below_guessing_is_drawn_where_it_lies(page):
    assert '<b style="left: 20.0%">' in page


def test_changing_the_command_gives_the_page_that_the_report_would():
    checks = {"files": Finding(status="pass", summary='<div class="command"></div>')}
    before, after = (
        made_up(checks=checks, next_command=command) for command in ("hilum audit DATASET", r"a '\1</div>'")
    )
    assert with_command(render_page(before), after) == render_page(after)


def test_a_report_of_release_1_is_drawn_without_what_it_lacks():
    report = released()
    for finding in report.checks.values():
        finding.evidence = [exhibit for exhibit in finding.evidence if exhibit.kind != "charts"]  # those are slow
    page = render_page(report)
    assert report.headline in page
    assert not re.search("<time|Next command|The cost", page)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    with Browser() as running:
        yield running


@pytest.fixture(scope="module")
def saved(page, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(page, encoding="utf-8")
    return path


def open_pictures(browser):
    return browser.value("[...document.querySelectorAll(':popover-open')].map(frame => frame.id)")


@pytest.mark.integration
@pytest.mark.parametrize(("width", "height"), [(1366, 768), (390, 844)])
def test_the_command_is_whole_on_the_first_screen_and_nothing_scrolls_sideways(browser, saved, width, height):
    browser.open(saved, width, height)
    assert browser.value("document.documentElement.scrollWidth") <= width
    assert browser.box(".command code")["bottom"] < height
    browser.click(".command code")
    assert browser.value("getSelection().toString()").strip() == COMMAND


@pytest.mark.integration
def test_long_findings_do_not_push_the_command_off_a_phones_first_screen(browser, tmp_path):
    report = made_up()
    report.checks["confounders"].summary *= 30
    (tmp_path / "report.html").write_text(render_page(report), encoding="utf-8")
    browser.open(tmp_path / "report.html", 390, 844)
    assert browser.box(".command code")["bottom"] < 844


@pytest.mark.integration
def test_a_picture_opens_and_closes_by_keyboard_and_keeps_the_focus(browser, saved):
    browser.open(saved, 1366, 768)
    browser.value("document.querySelector('#picture-1 button').focus()")
    browser.press("Tab")
    place = browser.value("scrollY")
    browser.press("Enter")
    assert (open_pictures(browser), browser.box("#picture-2 img")["height"] > 600) == (["picture-2"], True)
    browser.press("Escape")
    assert (open_pictures(browser), browser.value("scrollY")) == ([], place)
    assert browser.value("document.activeElement.parentElement.id") == "picture-2"


@pytest.mark.integration
@pytest.mark.parametrize(("width", "point"), [(1366, Browser.click), (390, Browser.tap)])
@pytest.mark.parametrize("picture", ["picture-1", "picture-4"], ids=["film", "chart"])
def test_a_picture_opens_and_closes_by_mouse_and_by_touch(browser, saved, width, point, picture):
    browser.open(saved, width, 800)
    point(browser, f"#{picture}")
    assert (open_pictures(browser), browser.box(f"#{picture}")["width"]) == ([picture], width)
    point(browser, f"#{picture}")
    assert open_pictures(browser) == []
