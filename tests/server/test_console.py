"""The console in Chromium: at a laptop's and a phone's width, and by keyboard alone."""

import json
import os
import re
import zipfile
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from browser import CHROMIUM
from burned_text import burn
from playwright.sync_api import expect, sync_playwright

from hilum.ingestion.text.search import find_identities
from hilum.server.console.wording import FLAGS

from builders import film, put
from gateway import DATABASES, TOKEN, new_films, path_of, two_gateways, zipped
from servers import Server, free_port, program, unavailable

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 375, "height": 740}
MARKUP = "<img src=x onerror=alert(1)>'\"&amp;{{7*7}}"
PEOPLE = {
    "reviewer": {"email": "Reviewer@example.org", "email_verified": True},
    "unverified": {"email": "reviewer@example.org", "email_verified": False},
    "unknown": {"email": "unknown@example.org"},
}
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    port = free_port()
    people = [word for name, claims in PEOPLE.items() for word in ("--user-claims", json.dumps({"sub": name} | claims))]
    command = [program("oidc-provider-mock"), "--port", port, "--require-nonce", "true", *people]
    with Server(command, port, tmp_path_factory.mktemp("provider") / "log") as server:
        yield server


@pytest.fixture(scope="module", params=DATABASES)
def hilum(request, tmp_path_factory, weights, provider):
    settings = {"HILUM_OIDC_ISSUER": f"http://{provider.address}", "HILUM_OIDC_CLIENT_ID": "hilum"}
    with two_gateways(
        request, tmp_path_factory.mktemp("console"), settings | {"HILUM_OIDC_CLIENT_SECRET": "s"}
    ) as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    if not CHROMIUM:
        unavailable("chromium is not installed; see .ci/install-servers")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])


@contextmanager
def visit(chromium, hilum, token, viewport=LAPTOP):
    """A page that is signed in. It must raise no error, break no policy, and ask no other host for anything."""
    is_phone, url = viewport is PHONE, hilum.api.urls[0]
    context = chromium.new_context(base_url=url, viewport=viewport, has_touch=is_phone, is_mobile=is_phone)
    page, faults = context.new_page(), []
    context.route(lambda wanted: not wanted.startswith("http://127.0.0.1:"), lambda route: route.abort())
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.dismiss()))
    page.goto("/")
    if token:
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        tab_to(page, page.get_by_label("Token"))
        page.keyboard.type(f"{token}\n")
        page.wait_for_url("/")
    yield page
    context.close()
    assert faults == []


def tab_to(page, wanted):
    wanted.wait_for()
    for _ in range(80):
        if wanted.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"the keyboard does not reach {wanted}")


def press(page, role, name):
    """With the keyboard, in the open dialog if there is one."""
    within = page.locator("dialog[open]") if page.locator("dialog[open]").count() else page
    tab_to(page, within.get_by_role(role, name=name, exact=True))
    page.keyboard.press("Enter")


def looks_whole(page, name):
    """Nothing sticks out of the screen. Set HILUM_TEST_SCREENS to a folder to keep a picture of each."""
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width, name
    if folder := os.environ.get("HILUM_TEST_SCREENS"):
        page.wait_for_timeout(1000)
        page.screenshot(path=f"{folder}/{width}-{name}.png")


def faulty_films():
    """A name in one picture, two films on their side, and a copy."""
    films = new_films(24)
    large = cv2.resize(film(films["ill/0.png"]), (768, 768), interpolation=cv2.INTER_CUBIC)
    turned = {name: film(films[name]).T.copy() for name in ("ill/2.png", "ill/4.png")}
    named = {"ill/0.png": burn(large, "Name: EXAMPLESEN, BARNABY", (300, 14), 18)[0]}
    return films | turned | named | {"well/again.png": film(films["well/1.png"])[4:-4, 4:-4]}


def test_every_flag_has_a_title():
    table = (Path(__file__).parents[2] / "docs/reference.md").read_text().partition("| Flag | Action")[2]
    documented = {
        flag for row in re.findall(r"^\| (`.*?`) \|", table, re.MULTILINE) for flag in re.findall(r"\w+", row)
    }
    assert set(FLAGS) == documented


def test_a_reviewer_goes_from_upload_to_training_set_by_keyboard_alone(chromium, hilum, tmp_path):
    api = hilum.api
    site = api.new_site()
    path = path_of(site, "june")
    with visit(chromium, hilum, api.as_role("reviewer", site).token) as page:
        keys = page.keyboard
        looks_whole(page, "empty")
        press(page, "button", "Upload a delivery")
        tab_to(page, page.get_by_label("Zip"))
        with page.expect_file_chooser() as chooser:
            keys.press("Space")
        chooser.value.set_files(put(tmp_path, {"june.zip": zipped(faulty_films())}) / "june.zip")
        looks_whole(page, "upload")
        press(page, "button", "Upload")
        page.wait_for_url(path)
        looks_whole(page, "auditing")
        expect(page.locator("h1")).to_contain_text("To decide")  # with no reload

        press(page, "link", "Review the flagged images")
        expect(page.locator(".tile").first).to_be_focused()
        keys.press("Enter")
        expect(page.locator("#viewer-title")).to_have_text("Identity in the picture")
        for key, is_legible in (("m", False), ("t", True)):
            with page.expect_response(re.compile(f"mask=true&uncovered={str(is_legible).lower()}")) as shown:
                keys.press(key)
            picture = cv2.imdecode(np.frombuffer(shown.value.body(), np.uint8), 0)
            assert bool(find_identities(picture)) == is_legible
        keys.press("c")
        expect(page.locator("#viewer-title")).not_to_have_text("Identity in the picture")
        keys.press("Escape")

        tab_to(page, page.get_by_label("Flag", exact=False).first)
        keys.type("Copy")
        expect(page.locator(".tile")).to_have_count(1)
        tab_to(page, page.locator(".tile"))
        keys.press("Enter")
        expect(page.locator(".stage img")).to_have_count(2)
        looks_whole(page, "beside")
        keys.press("r")
        looks_whole(page, "relabel")
        keys.press("2")
        keys.press("Enter")
        expect(page.locator("#viewer-facts")).to_contain_text("well → ill")
        keys.press("Escape")

        page.goto(f"{path}/review?flag=turned")
        expect(page.locator(".tile").first).to_be_focused()
        keys.type("ao")
        expect(page.locator(".tile .badge")).to_have_text(["Overruled · Kept"] * 2)
        keys.press("ArrowRight")
        keys.press("u")
        expect(page.locator(".tile .badge")).to_have_text(["Overruled · Kept", "Left out"])

        press(page, "link", "Back to the delivery")
        page.wait_for_url(path)
        press(page, "button", "Accept")
        keys.type("The named film is left out.")
        press(page, "button", "Accept")
        expect(page.locator("h1")).to_contain_text("Accepted")
        press(page, "button", "Export a training set")
        press(page, "button", "Export")
        expect(page.get_by_role("link", name="Download the training set")).to_be_visible()
        looks_whole(page, "exported")
        with page.expect_download() as download:
            press(page, "link", "Download the training set")
        names = zipfile.ZipFile(download.value.path()).namelist()
        kept = api.kept(path)
        assert (sum(name.endswith(".png") for name in names), len(kept), kept["well/1.png"]) == (22, 22, "ill")

        press(page, "link", "Open the report")
        expect(page.locator("h1")).to_contain_text("Send this delivery back")
        with page.expect_download() as download:
            page.get_by_role("link", name="images.csv").click()
        assert download.value.path().read_text().startswith("path,")


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_every_screen_fits_and_shows_users_text_as_text(viewport, chromium, hilum):
    api, site = hilum.api, f"{viewport['width']}{MARKUP}"
    api(
        "PUT",
        path_of(site, "").removesuffix("/deliveries/"),
        json={"settings": "checks: [privacy, content, leakage] # </textarea>"},
    )
    films = {name.replace("ill", MARKUP): seed for name, seed in new_films(4).items()}
    path = api.deliver(site, MARKUP + "long" * 15, films | {f"well/{MARKUP}.png": film(films["well/1.png"])[4:, 4:]})
    broken = api.deliver(site, "broken", {"hilum.yaml": "<b>Zzyzx: 1", "1.png": 1})
    with visit(chromium, hilum, TOKEN, viewport) as page:
        act = "tap" if viewport is PHONE else "click"

        def touch(role, name):
            within = page.locator("dialog[open]") if page.locator("dialog[open]").count() else page
            getattr(within.get_by_role(role, name=name).first, act)()

        page.goto(f"{path}/review")
        getattr(page.locator(".tile .tick").first, act)()
        expect(page.locator("#chosen")).to_have_text("1 selected")
        looks_whole(page, "gallery")
        touch("button", "Overrule")
        expect(page.locator(".tile .badge").first).to_have_text("Overruled · Kept")
        getattr(page.locator(".tile").first, act)()
        expect(page.locator(".stage")).to_contain_text(f"well/{MARKUP}.png")
        looks_whole(page, "viewer")

        page.goto(path)
        touch("button", "Send back")
        page.locator("dialog[open] textarea").fill(MARKUP)
        looks_whole(page, "send-back")
        touch("button", "Send back")
        expect(page.locator("q")).to_have_text(MARKUP)
        page.goto(broken)
        looks_whole(page, "unreadable")
        touch("button", "Show the full reason")
        expect(page.locator("[data-fetched]")).to_contain_text("zzyzx", ignore_case=True)

        page.goto("/access")
        touch("button", "Make a token")
        page.locator("dialog[open]").get_by_label("Name").fill(site)
        page.locator("dialog[open]").get_by_label(site).check()
        looks_whole(page, "make-token")
        touch("button", "Make it")
        expect(page.locator("#made input")).to_have_value(re.compile("^hilum_"))
        touch("button", "I have copied it")
        expect(page.locator("td.title", has_text=site.lower())).to_be_visible()

        site_page = path.partition("/deliveries/")[0]
        screens = {
            "list": "/",
            "delivery": path,
            "sites": "/sites",
            "site": site_page,
            "log": "/activity",
            "access": "/access",
        }
        for name, address in screens.items():
            page.goto(address)
            expect(page.locator("main")).to_contain_text(MARKUP)
            assert page.locator("main img").count() == 0
            looks_whole(page, name)

        page.goto(site_page)
        page.get_by_label("AE title").fill(f"PACS{viewport['width']}")
        page.get_by_label("Address or network").fill("10.0.0.300")
        touch("button", "Save")
        expect(page.locator("form.card .problem")).to_contain_text("10.0.0.300")
        touch("button", "Erase this site")
        page.locator("[data-must-be]").fill(site)
        touch("button", "Erase")
        page.wait_for_url("/sites")
        assert page.goto(path).status == 404
        looks_whole(page, "missing")


def test_people_sign_in_through_openid_connect(chromium, hilum):
    api = hilum.api
    site = api.new_site()
    api("PUT", "/people/reviewer@example.org", json={"role": "reviewer", "sites": [site]})
    with visit(chromium, hilum, None) as page:

        def sign_in_as(person):
            page.goto(f"/sites/{site}")
            page.get_by_role("link", name="With your organisation's account").click()
            page.get_by_role("button", name=person, exact=True).click()

        for person, refusal in (("unverified", "has not verified"), ("unknown", "ask an administrator")):
            sign_in_as(person)
            expect(page.get_by_role("alert")).to_contain_text(refusal)
        looks_whole(page, "sign-in")
        assert page.goto("/sign-in/callback?code=made-up&state=made-up").status == 403
        sign_in_as("reviewer")
        expect(page.locator("h1")).to_have_text(site)
        expect(page.locator(".who")).to_contain_text("reviewer@example.org · Reviewer")
        api("DELETE", "/people/reviewer@example.org")
        page.reload()
        expect(page.locator("h1")).to_have_text("Sign in")
