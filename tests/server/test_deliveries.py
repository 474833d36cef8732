"""The life of a delivery, on two gateways at once and on either database."""

import csv
import io
import json
import os
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from builders import dicom, film, put
from gateway import DATABASES, SCREENS, TOKEN, Api, GatewayServer, new_films, path_of, two_gateways, zipped
from servers import PostgresServer, WebhookReceiver, until


@pytest.fixture(scope="module", params=DATABASES)
def hilum(request, tmp_path_factory, weights):
    with (
        WebhookReceiver() as hook,
        two_gateways(request, tmp_path_factory.mktemp("gateways"), hook.settings) as running,
    ):
        running.hook = hook
        yield running


@pytest.fixture
def api(hilum):
    return hilum.api


def with_faults(films):
    """One film lies on its side, and another is there twice."""
    first, second, *_ = films.values()
    return films | {"ill/0.png": film(first).T.copy(), "well/again.png": film(second)[4:-4, 4:-4]}


def exported_labels(training_set):
    tables = [name for name in training_set.namelist() if name.endswith("metadata.csv")]
    return sorted(
        row["label"] for name in tables for row in csv.DictReader(io.StringIO(training_set.read(name).decode()))
    )


def test_an_upload_is_listed_while_it_arrives_and_is_audited_once(hilum, api):
    site, content = api.new_site(), zipped(new_films(4))
    path, go_on = path_of(site, "June <b> & 肺"), threading.Event()

    def slowly():
        yield content[:100]
        go_on.wait(60)
        yield content[100:]

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(api.request, "PUT", path, content=slowly())
        api.when(path, lambda view: view["state"] == "arriving")
        go_on.set()
    assert sending.result().status_code == 202
    view = api.ended(path)
    assert (view["state"], view["decision"], view["images"], view["version"]) == ("audited", "accept", 4, 1)
    assert api("PUT", path, content=content)["job_id"] == view["job_id"]
    assert [each["name"] for each in api("GET", f"/sites/{site}/deliveries")["deliveries"]] == ["June <b> & 肺"]
    api.when(path, lambda view: view["is_notified"])
    assert [call["job_id"] for call in hilum.hook.accepted("June <b> & 肺")] == [view["job_id"]]


def test_a_bad_upload_is_refused_and_harms_no_earlier_version(api):
    site, content = api.new_site(), zipped(films := new_films(2))
    for body in (b"", b"not a zip", content[:-30]):
        assert api.refusal("PUT", path_of(site, "cut"), content=body)[0] == 400
    for name in (".hidden", "a\\b", "x" * 129, "a\nb"):
        assert "the name of a delivery" in api.refusal("PUT", path_of(site, name), content=content)[1]
    assert api("GET", f"/sites/{site}/deliveries")["deliveries"] == []
    path = api.deliver(site, "sound", films)
    assert api.refusal("PUT", path, content=b"not a zip")[0] == 400
    assert api("GET", path)["state"] == "audited"


def test_lists_are_paged_from_the_latest(api):
    site = api.new_site("checks: [files]")
    for number in range(5):
        api("PUT", path_of(site, f"d{number}"), content=zipped({"notes.txt": str(number)}))
    names, token = [], ""
    for _ in range(3):
        page = api("GET", f"/sites/{site}/deliveries", params={"page_size": 2, "page_token": token})
        names, token = names + [each["name"] for each in page["deliveries"]], page["next_page_token"]
    assert (names, token) == (["d4", "d3", "d2", "d1", "d0"], "")
    assert api.ended(path_of(site, "d4"))["reason"] == "No images were found."


def test_reviews_flow_into_keep_the_sheet_and_the_export_and_survive_a_new_version(api):
    site, films = api.new_site(), with_faults(new_films(14))
    path = api.deliver(site, "june", films)
    (turned,), (copy,) = api.flags(path, flag="turned"), api.flags(path, flag="copy")
    assert (turned["path"], copy["its_copy"]["path"]) == ("ill/0.png", "well/1.png")
    assert set(films) - set(api.kept(path)) == {"ill/0.png", "well/again.png"}
    assert [row["File"] for row in api.rows(path, "for-the-sender.csv")] == ["ill/0.png", "well/again.png"]

    assert api.review(path, "overrule", [turned])["tally"]["kept"] == 14
    assert api.review(path, "relabel", [copy], label="ill")["changed"] == 2
    assert (
        "must be 'well' or 'ill'"
        in api.refusal("POST", f"{path}/reviews", json={"ruling": "relabel", "label": "il", "filter": {}})[1]
    )
    kept = api.kept(path)
    assert (kept["ill/0.png"], kept["well/1.png"], "well/again.png" in kept) == ("ill", "ill", False)
    assert [row["File"] for row in api.rows(path, "for-the-sender.csv")] == ["well/again.png"]
    assert {row["flag"]: (row["action"], row["ruling"]) for row in api.rows(path, "flags.csv")}["turned"] == (
        "note",
        "overruled",
    )

    assert api.refusal("POST", f"{path}/export")[0] == 409
    api("POST", f"{path}/accept", json={"note": "The turned film will do."})
    assert exported_labels(api.exported(path, size=64)) == sorted(kept.values())
    assert not re.search(r"flags\.csv|images\.csv|--|/store", str(api("GET", f"{path}/export")["summary"]["notes"]))
    assert b"well/again.png" in api("GET", f"{path}/export/left_out.csv")
    api.review(path, "undo", [turned])
    assert api("GET", f"{path}/export")["state"] == "outdated"
    assert api.refusal("GET", f"{path}/export/training-set.zip")[0] == 409
    api.review(path, "overrule", [turned])

    renamed = {name.replace(".png", "-v2.png"): content for name, content in films.items()}
    api("PUT", path, content=zipped(renamed | new_films(1, "more/")))
    view = api.ended(path, 2)
    assert (view["state"], view["decided_by"], view["checks"]["leakage"] == "fail") == ("audited", None, False)
    assert [flag["ruling"] for flag in api.flags(path, flag="turned")] == ["overruled"]
    assert api.kept(path)["well/1-v2.png"] == "ill"


def test_labels_can_follow_their_images(api):
    site = api.new_site()
    path = api.deliver(site, "june", dict(zip(("a.png", "b.png"), new_films(2).values(), strict=True)))
    api("PUT", f"{path}/labels", content="file;label\r\na.png;épanchement\r\nb.png;normal\r\n".encode("cp1252"))
    assert api.ended(path, 2)["has_labels_apart"]
    assert api.kept(path) == {"a.png": "épanchement", "b.png": "normal"}
    api("DELETE", f"{path}/labels")
    api.ended(path, 3)
    assert api.kept(path) == {"a.png": "", "b.png": ""}


def test_a_correction_under_a_new_name_replaces_the_delivery(api):
    site, films = api.new_site(), with_faults(sound := new_films(6))
    first = api.deliver(site, "june", films)
    api.review(first, "relabel", api.flags(first, flag="copy"), label="ill")
    second = api.deliver(site, "june-corrected", sound)
    view = api("GET", second)
    assert (view["replaces"], view["version"], view["decision"]) == ("june", 2, "accept")
    assert (api("GET", first)["state"], len(api.kept(second)), api.kept(second)["well/1.png"]) == ("replaced", 6, "ill")


def test_a_faulty_delivery_never_replaces_its_own_correction_and_reviews_follow_it(api):
    site, films = api.new_site(), with_faults(new_films(14))
    first = api.deliver(site, "june", films)
    api.review(first, "relabel", api.flags(first, flag="copy"), label="ill")
    api("POST", f"{first}/send-back")
    second = api.deliver(site, "june-fixed", {name: films[name] for name in films if name != "well/again.png"})
    (relabelled,) = api.flags(second, ruling="relabelled")
    assert (relabelled["path"], api.kept(second)["well/1.png"]) == ("well/1.png", "ill")
    api("POST", f"{first}/audit")
    assert (api.ended(first)["replaces"], api.kept(first), api.ended(second)["state"]) == (None, {}, "audited")


@pytest.mark.parametrize("named", [2, 6])
def test_files_that_are_mended_and_sent_alone_cost_no_sound_image(named, api):
    site, seeds = api.new_site(), list(new_films(10).values())
    mended = {f"{n}.dcm": dicom(film(seed)) for n, seed in enumerate(seeds[:named])}
    files = {
        f"{n}.dcm": dicom(film(seed), PatientName="Examplesen^Wilhelmina" * (n < named)) for n, seed in enumerate(seeds)
    }
    first = api.deliver(site, "june", files)
    assert "send all of it again" in api.rows(first, "for-the-sender.csv")[0]["What to do"]
    second = api.deliver(site, "mended", mended)
    assert "confirm their flags there and accept it" in api("GET", second)["remark"]
    api.review(first, "confirm", api.flags(first, flag="identity_in_header"))
    api("POST", f"{first}/accept", json={"note": "The named files are left out."})
    api.ended(second)
    assert sorted([*api.kept(first), *api.kept(second)]) == sorted(files)


def test_whatever_may_be_in_a_training_set_counts_as_delivered(api):
    site, films = api.new_site(), with_faults(new_films(14))
    path = api.deliver(site, "monthly", films)
    api.review(path, "overrule", api.flags(path, flag="turned"))
    api("POST", f"{path}/accept")
    api("PUT", path, content=zipped(new_films(2)))
    api.ended(path, 2)
    other = api.deliver(api.new_site(), "june", {name: films[name] for name in ("ill/0.png", "ill/2.png")})
    assert len(api.flags(other, flag="delivered_before")) == 2


def test_labels_that_were_sent_outlast_an_older_table_in_the_incoming_folder(hilum, api):
    site, (seed,) = api.new_site(), new_films(1).values()
    put(hilum.incoming / site, {"june.csv": "path,label\na.png,wrong", "june/a.png": seed, "june/READY": ""})
    api.ended(path := path_of(site, "june"))
    api("PUT", f"{path}/labels", content="path,label\na.png,right")
    api.ended(path, 2)
    put(hilum.incoming / site, {"june/README.txt": "Thank you."})
    assert (api.ended(path, 3)["state"], api.kept(path)) == ("audited", {"a.png": "right"})
    assert "[name" not in api("GET", f"{path}/files/report.json")["next_step"]


def test_erasing_one_delivery_fails_no_audit_of_another(api):
    site, other = api.new_site(), api.new_site()
    victims = [api.deliver(other, f"old-{number}", new_films(1)) for number in range(3)]
    api("PUT", path := path_of(site, "june"), content=zipped(new_films(12)))
    api.when(path, lambda view: view["progress"] or view["state"] == "audited")
    for victim in victims:
        api("DELETE", victim)
        time.sleep(0.5)
    assert (view := api.ended(path))["images"] == 12, view["reason"]


def test_a_store_can_be_moved(tmp_path, weights):
    with GatewayServer(tmp_path, {"HILUM_STORE": tmp_path / "before", "HILUM_HEARTBEAT_SECONDS": 2}) as gateway:
        api = Api([gateway.url])
        path = api.deliver(api.new_site(), "june", new_films(3))
    with GatewayServer(tmp_path, {"HILUM_STORE": (tmp_path / "before").rename(tmp_path / "after")}) as gateway:
        api = Api([gateway.url])
        api("POST", f"{path}/accept")
        assert len(exported_labels(api.exported(path))) == 3
        api("POST", f"{path}/audit")
        assert api.ended(path)["images"] == 3


def test_a_delivery_is_compared_only_with_what_came_before_it(api):
    site, films = api.new_site(), new_films(6)
    shared = {"ill/shared.png": films["ill/0.png"]}
    earlier, later = api.deliver(site, "earlier", films), api.deliver(site, "later", new_films(4) | shared)
    (flag,) = api.flags(later, flag="delivered_before")
    assert api("GET", f"{earlier}/pictures/{flag['its_copy']['image']}").startswith(b"\xff\xd8")
    api("POST", f"{earlier}/audit")
    api.ended(earlier)
    assert (len(api.kept(earlier)), len(api.kept(later))) == (6, 4)

    api("POST", f"{later}/accept")
    api("POST", f"{earlier}/send-back")
    again = api.deliver(site, "again", new_films(4) | shared)
    view = api.ended(later)
    assert (view["state"], "Look at it again" in view["remark"]) == ("audited", True)
    assert (len(api.kept(later)), len(api.kept(again))) == (5, 4)


def test_deliveries_that_arrive_together_still_find_their_shared_film(api):
    films, sites = new_films(3), [api.new_site(), api.new_site()]
    for site in sites:
        api("PUT", path_of(site, "june"), content=zipped(new_films(3, "own/") | films))
    views = [api.ended(path_of(site, "june")) for site in sites]
    assert [view["figures"]["delivered_before"] for view in views] == [0, 3]


def test_accepting_against_advice_needs_a_note(api):
    site = api.new_site()
    named = {"ill/named.dcm": dicom(film(new_films(1)["ill/0.png"]), PatientName="Examplesen^Wilhelmina")}
    path = api.deliver(site, "june", new_films(2) | named)
    assert "say why in a note" in api.refusal("POST", f"{path}/accept", json={"note": " "})[1]
    assert api("POST", f"{path}/accept", json={"note": "Cleared by our officer."})["state"] == "accepted"


def test_two_people_who_decide_at_the_same_moment_lose_nothing(api):
    site = api.new_site()
    people = [api.as_role("reviewer", site) for _ in range(2)]
    path = api.deliver(site, "june", with_faults(new_films(14)))
    page = api("GET", f"{path}/flags")
    turned, copy = (next(flag for flag in page["flags"] if flag["flag"] == name) for name in ("turned", "copy"))
    together = threading.Barrier(2)

    def at_once(*requests):
        def send(person, request):
            together.wait()
            return person.request("POST", f"{path}/{request[0]}", json=request[1])

        with ThreadPoolExecutor() as pool:
            return list(pool.map(send, people, requests))

    def review(ruling, flag, seen):
        return "reviews", {"ruling": ruling, "flags": [{"image": flag["image"], "flag": flag["flag"]}], "seen": seen}

    apart = at_once(review("overrule", turned, 0), review("confirm", copy, 0))
    assert [answer.json()["changed"] for answer in apart] == [1, 1]
    seen = api("GET", f"{path}/flags")["tally"]["last_review"]
    same = [answer.json() for answer in at_once(review("confirm", turned, seen), review("undo", turned, seen))]
    assert sorted((answer["changed"], answer["reviewed_meanwhile"]) for answer in same) == [(0, 1), (1, 0)]

    answers = at_once(("accept", {"note": "Sound."}), ("send-back", {"note": "Too few."}))
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    winner = next(person for person, answer in zip(people, answers, strict=True) if answer.is_success)
    assert api("GET", path)["decided_by"] == winner.name
    assert winner.name in next(answer for answer in answers if answer.is_error).text
    assert {"Sound.", "Too few."} <= {entry["detail"] for entry in api("GET", f"{path}/activity")["activity"]}


def test_a_decision_on_an_audit_that_is_no_longer_the_latest_is_refused(api):
    path = api.deliver(api.new_site(), "june", new_films(2))
    seen = api("GET", path)["job_id"]
    api("PUT", path, content=zipped(new_films(2)))
    api.ended(path, 2)
    assert api.refusal("POST", f"{path}/accept", json={"job_id": seen})[0] == 409


def test_files_that_follow_a_pause_or_the_marker_make_a_new_version(hilum, api):
    site = api.new_site()
    folder, path = hilum.incoming / site / "june", path_of(site, "june")
    os.utime(put(folder, new_films(1)) / "ill/0.png", (0, 0))  # as a copy that keeps its times
    assert api.when(path, lambda view: True)["state"] == "arriving"
    assert api.ended(path)["images"] == 1
    api("POST", f"{path}/accept", json={"note": "All of it."})
    put(folder, {"READY": ""} | new_films(2, "late/"))
    view = api.ended(path, 2)
    assert (view["state"], view["images"]) == ("audited", 3)

    api("POST", f"{path}/accept", json={"note": "All of it."})
    shutil.rmtree(folder / "late")
    assert api.when(path, lambda view: view["remark"])["state"] == "accepted"  # clearing up undoes nothing


def test_a_zip_that_is_mended_in_place_is_audited_again(hilum, api):
    site, content = api.new_site(), zipped(new_films(2))
    put(hilum.incoming / site, {"june.zip": content[:-40], "june.zip.ready": ""})
    assert api.ended(path := path_of(site, "june.zip"))["state"] == "unreadable"
    put(hilum.incoming / site, {"june.zip": content})
    assert api.ended(path, 2)["images"] == 2
    assert api.refusal("PUT", path, content=content)[0] == 409


def test_a_slip_in_our_own_settings_is_not_the_senders_fault(hilum, api):
    site = api.new_site("")
    assert "chekcs" in api.refusal("PUT", f"/sites/{site}", json={"settings": "chekcs: [files]"})[1]
    put(hilum.incoming / site, {"hilum.yaml": "chekcs: [files]", "june/READY": ""} | new_films(2, "june/"))
    view = api.ended(path := path_of(site, "june"))
    assert (view["state"], "The sender has nothing to do" in view["reason"]) == ("error", True)
    put(hilum.incoming / site, {"hilum.yaml": SCREENS})
    assert api.when(path, lambda view: view["state"] == "audited")["images"] == 2


def test_what_lies_at_the_wrong_level_and_a_lost_folder_are_shown(hilum, api):
    def troubles():
        return " ".join(trouble["text"] for trouble in api("GET", "/troubles")["troubles"])

    site = api.new_site()
    put(hilum.incoming, {"stray.zip": zipped({}), f"{site}/Examplesen.png": 1})
    (hilum.incoming / site / "linked").symlink_to(hilum.folder)
    for words in ("No site is known for 'stray.zip'", "directly in the site's folder", "follows no link"):
        until(lambda: words in troubles(), words)  # noqa: B023
    assert "Examplesen" not in troubles()
    assert sum(event.get("site") == site for server in hilum.servers for event in server.events()) >= 2
    moved = hilum.incoming.rename(hilum.folder / "moved")
    until(lambda: "Check that it is mounted" in troubles(), "the lost folder")
    (moved / "stray.zip").unlink()
    shutil.rmtree(moved / site)
    moved.rename(hilum.incoming)
    until(lambda: "mounted" not in troubles() and "stray" not in troubles(), "the folder to be back")


def test_a_site_with_a_long_queue_holds_up_no_other(api):
    busy, other = api.new_site(), api.new_site()
    for number in range(4):
        api("PUT", path_of(busy, f"z{9 - number}"), content=zipped(new_films(2)))
    api("PUT", path_of(other, "june"), content=zipped(new_films(2)))
    assert "waits behind" in api("GET", path_of(busy, "z6"))["reason"]
    api.when(path_of(other, "june"), lambda view: view["state"] == "audited")
    views = [api.ended(path_of(busy, f"z{9 - number}")) for number in range(4)]
    api.ended(path_of(other, "june"))
    log = [entry["site"] for entry in api("GET", "/activity")["activity"] if entry["action"] == "audited"]
    assert log.index(busy) < log.index(other)  # the latest first
    assert [view["ended"] for view in views] == sorted(view["ended"] for view in views)


def test_erasing_a_site_leaves_nothing_of_it_and_spares_the_others(hilum, api):
    site, other = api.new_site(), api.new_site()
    sender, films = api.as_role("sender", site), {"Zzyzx/" + name: seed for name, seed in new_films(2).items()}
    path, spared = api.deliver(site, "Quillfeather", films), api.deliver(other, "june", with_faults(new_films(4)))
    api("POST", f"{path}/accept", json={"note": "Zzyzx agreed."})
    api.exported(path)
    api("DELETE", f"/sites/{site}")
    assert (api.refusal("GET", path)[0], sender.refusal("GET", "/me")[0]) == (404, 401)

    def has_trace(file):
        """The records of later audits, which no caller sees, say what those were compared with."""
        words = [b"Zzyzx"] if file.name == "job.json" else [b"Zzyzx", b"Quillfeather"]
        with suppress(OSError):
            return any(word in file.read_bytes() for word in words)

    def traces():
        return list(filter(has_trace, hilum.store.rglob("*")))

    until(lambda: not traces(), "the page of deliveries to be written again")
    log = api("GET", "/activity", params={"page_size": 1000})["activity"]
    assert {"sent", "accepted", "exported", "erased the site"} <= {e["action"] for e in log if e["site"] == site}
    assert "Zzyzx" not in json.dumps(log)
    assert api("GET", f"{spared}/pictures/{api.flags(spared)[0]['image']}").startswith(b"\xff\xd8")
    assert len(api.kept(api.deliver(other, "july", films))) == 2


def test_the_other_gateway_finishes_what_a_dead_one_began(request, tmp_path, hilum):
    request.param = "postgres" if "HILUM_DATABASE" in hilum.servers[0].environment else "sqlite"
    with two_gateways(request, tmp_path, {"HILUM_HEARTBEAT_SECONDS": 3, "HILUM_WORKERS": 1}) as own:
        own.api("PUT", path := path_of(own.api.new_site(), "june"), content=zipped(new_films(30)))
        busy = until(lambda: [server for server in own.servers if server.metric("hilum_steps_total")], "a step")[0]
        busy.kill()
        survivor = Api([server.url for server in own.servers if server is not busy])
        assert survivor.ended(path)["images"] == 30


def test_while_the_database_is_away_nothing_is_acknowledged_and_then_all_goes_on(tmp_path, weights):
    with PostgresServer(tmp_path) as postgres:
        settings = {"HILUM_STORE": tmp_path / "store", "HILUM_TOKEN": TOKEN} | postgres.settings
        with GatewayServer(tmp_path, settings) as gateway:
            api = Api([gateway.url])
            api("PUT", first := path_of(site := api.new_site(), "june"), content=zipped(new_films(8)))
            postgres.kill()
            assert api.refusal("PUT", path_of(site, "july"), content=zipped(new_films(1)))[0] == 503
            until(lambda: gateway.metric("hilum_database_up") == 0, "the metric")
            postgres.start()
            assert api.ended(first)["images"] == 8
