"""The DICOM receiver, with real senders."""

import io
import re
import socket
import ssl

import pydicom
import pytest
from dicom_peers import OrthancServer, dcmtk, said_by, stow_request
from dicomweb_client import DICOMwebClient
from image_builders import deflated_dicom

from builders import as_bytes, dicom, dicom_dataset, film, put, twelve_bit
from gateway import DATABASES, SCREENS, TOKEN, Api, GatewayServer, new_films, path_of, two_gateways
from servers import certificates

QUICK = "checks: [files]"


@pytest.fixture(scope="module", params=DATABASES)
def hilum(request, tmp_path_factory, weights):
    """Its quiet period never passes. Tests say when all has arrived."""
    with two_gateways(request, tmp_path_factory.mktemp("dicom"), {"HILUM_QUIET_SECONDS": 3600}) as running:
        yield running


def site_of(api, title, settings=QUICK, **sender):
    return api.new_site(settings, dicom_senders=[{"ae_title": title, **sender}])


def deliveries(api, site):
    return api("GET", f"/sites/{site}/deliveries")["deliveries"]


def audited(api, site, version=1):
    """Of the site's one delivery."""
    (view,) = deliveries(api, site)
    api("POST", f"{path_of(site, view['name'])}/audit")
    return api.ended(path_of(site, view["name"]), version)


def stored(hilum, uid):
    return list(hilum.store.glob(f"received/*/dicom/{uid}*.dcm"))


def new_files(number, **fields):
    return [dicom(film(seed), **fields) for seed in new_films(number).values()]


def stow(api, site, files):
    return api.request("POST", f"/sites/{site}/dicom-web/studies", **stow_request(files))


@pytest.mark.parametrize(
    ("name", "size", "compression"), [("rsna", 100, "--propose-jpeg8"), ("ct-studies", 194, "--propose-jls-lossless")]
)
def test_storescu_and_orthanc_send_real_images_and_each_ends_as_an_audited_delivery(
    name, size, compression, hilum, real_data, tmp_path
):
    api, (first, second) = hilum.api, hilum.servers
    sites = [site_of(api, "DCMTK"), site_of(api, "ORTHANC"), api.new_site(QUICK)]
    files = sorted(file for file in (real_data / name).rglob("*.dcm"))
    stow_url = f"{second.url}/api/v1/sites/{sites[2]}/dicom-web/"
    has_sent, said = said_by("storescu", first.dicom_port, "DCMTK", compression, *files)
    assert has_sent, said
    with OrthancServer(tmp_path, second.dicom_port, stow_url, api.as_role("sender", sites[2]).token) as orthanc:
        studies = orthanc.load(files)
        orthanc.post("/modalities/hilum/echo", json={})
        assert orthanc.post("/modalities/hilum/store", json={"Resources": studies})["FailedInstancesCount"] == 0
        orthanc.post("/dicom-web/servers/hilum/stow", json={"Resources": studies})
    for site in sites:
        view = audited(api, site)
        assert (view["state"], view["files"], view["images"]) == ("audited", size, size)
    sent = pydicom.dcmread(files[0])
    assert [pydicom.dcmread(file).PixelData == sent.PixelData for file in stored(hilum, sent.SOPInstanceUID)] == [
        True
    ] * 3
    for site in sites:
        api("DELETE", f"/sites/{site}")


def test_after_a_kill_no_acknowledged_file_is_lost_and_none_is_doubled(hilum, tmp_path):
    api, (first, second) = hilum.api, hilum.servers
    site = site_of(api, "KILLED")
    files = sorted(put(tmp_path, {f"{n:02d}.dcm": file for n, file in enumerate(new_files(60))}).iterdir())
    answered = 0
    with dcmtk("storescu", first.dicom_port, "KILLED", *files) as sender:
        for line in sender.stdout:
            answered += "Received Store Response (Success)" in line
            if answered == 20 and first.process.poll() is None:
                first.kill()
    first.start()
    assert (sender.returncode != 0, 20 <= answered < 60) == (True, True)
    for sent in map(pydicom.dcmread, files[:answered]):
        assert [pydicom.dcmread(file).PixelData for file in stored(hilum, sent.SOPInstanceUID)] == [sent.PixelData]

    again = [dcmtk("storescu", server.dicom_port, "KILLED", *files) for server in (first, second)]
    assert [sender.communicate()[0].count("(Success)") for sender in again] == [60, 60]
    view = audited(api, site)
    assert (view["files"], view["images"]) == (60, 60)
    assert stow(api, site, [file.read_bytes() for file in files]).status_code == 200
    assert [(each["state"], each["version"]) for each in deliveries(api, site)] == [("audited", 1)]


def test_a_transfer_that_starts_again_after_its_audit_completes_the_same_delivery(hilum):
    api, files = hilum.api, new_files(4)
    stow(api, site := api.new_site(QUICK), files[:3])
    assert audited(api, site)["images"] == 3
    stow(api, site, files)
    assert audited(api, site, 2)["images"] == 4


def test_one_repeated_film_pulls_no_new_study_into_an_old_delivery(hilum):
    api, files = hilum.api, new_files(3)
    stow(api, site := api.new_site(QUICK), files)
    audited(api, site)
    stow(api, site, files[:1] + new_files(2))
    assert [(each["state"], each["files"]) for each in deliveries(api, site)] == [("arriving", 2), ("audited", 3)]


@pytest.mark.parametrize("is_sent_back", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_refused_delivery_can_be_sent_again_with_new_uids_for_the_mended(order, is_sent_back, hilum):
    api, sound, (seed,) = hilum.api, new_files(4), new_films(1).values()
    stow(api, site := api.new_site(), [*sound, dicom(film(seed), PatientName="Examplesen^Wilhelmina")])
    first = path_of(site, audited(api, site)["name"])
    if is_sent_back:
        api("POST", f"{first}/send-back")
    stow(api, site, [*sound, dicom(film(seed))][::order])
    api("POST", f"{(second := path_of(site, deliveries(api, site)[0]['name']))}/audit")
    assert (api.ended(second)["decision"], len(api.kept(second))) == ("accept", 5)
    assert api("GET", first)["state"] == ("sent_back" if is_sent_back else "replaced")


def test_a_corrected_file_takes_the_place_of_the_first_and_labels_follow_by_uid(hilum):
    api = hilum.api
    site, dataset = api.new_site(SCREENS), dicom_dataset(twelve_bit(film(new_films(1)["ill/0.png"])))
    dataset.PatientName, dataset.StudyInstanceUID = "Examplesen^Wilhelmina", pydicom.uid.generate_uid()
    stow(api, site, [as_bytes(dataset)])
    view = audited(api, site)
    path = path_of(site, view["name"])
    assert (view["decision"], api.rows(path, "for-the-sender.csv")[1]["File"]) == (
        "send_back",
        f"{dataset.SOPInstanceUID}.dcm",
    )
    api("POST", f"{path}/send-back")
    dataset.PatientName = ""
    stow(api, site, [as_bytes(dataset)])
    api("PUT", f"{path}/labels", content=f"SOPInstanceUID,label\n{dataset.SOPInstanceUID},normal")
    assert audited(api, site, 2)["decision"] == "accept"
    assert list(api.kept(path).values()) == ["normal"]

    api("POST", f"{path}/accept")
    stow(api, site, new_files(1, StudyInstanceUID=dataset.StudyInstanceUID))
    assert [each["state"] for each in deliveries(api, site)] == ["arriving", "accepted"]


def test_images_that_share_a_uid_are_all_kept_and_no_uid_becomes_a_path(hilum):
    api = hilum.api
    with pytest.warns(UserWarning, match="Invalid value"):
        odd = new_files(1, SOPInstanceUID="../../escaped")
    files = [*new_files(3, SOPInstanceUID="1.2.3.4"), *odd]
    assert stow(api, site := api.new_site(QUICK), files + files).status_code == 200
    assert (audited(api, site)["images"], list(hilum.folder.rglob("escaped*"))) == (4, [])


def test_stow_says_which_files_were_stored(hilum):
    api = hilum.api
    site, (file,) = api.new_site(QUICK), new_files(1)
    some = stow(api, site, [b"not DICOM", file, deflated_dicom(megabytes=1100)])
    answer = pydicom.Dataset.from_json(some.json())
    assert (some.status_code, len(answer.FailedSOPSequence), len(answer.ReferencedSOPSequence)) == (202, 2, 1)
    assert stow(api, site, [b"not DICOM"]).status_code == 409
    cut = stow_request(new_files(1))
    assert api.refusal("POST", f"/sites/{site}/dicom-web/studies", **cut | {"content": cut["content"][:-900]})[0] == 400
    client = DICOMwebClient(
        f"{api.urls[0]}/api/v1/sites/{site}/dicom-web", headers={"Authorization": f"Bearer {TOKEN}"}
    )
    dataset = pydicom.dcmread(io.BytesIO(new_files(1, StudyInstanceUID="1.2.3")[0]))
    (listed,) = client.store_instances([dataset], "1.2.3").ReferencedSOPSequence
    assert (listed.ReferencedSOPInstanceUID, audited(api, site)["images"]) == (dataset.SOPInstanceUID, 2)


def test_only_the_senders_that_a_site_lists_get_in(hilum):
    api, port = hilum.api, hilum.servers[0].dicom_port
    site = site_of(api, "Pacs 1", address="127.0.0.0/8")
    site_of(api, "ELSEWHERE", address="192.0.2.7")
    site_of(api, "CERTIFIED", certificate="pacs")
    assert said_by("echoscu", port, "pacs 1")[0]
    for title in ("STRANGER", "ELSEWHERE", "CERTIFIED"):
        assert "Calling AE Title Not Recognized" in said_by("echoscu", port, title)[1]
    assert api.refusal("PUT", "/sites/second", json={"dicom_senders": [{"ae_title": "PACS 1"}]})[0] == 409
    api("PUT", f"/sites/{site}", json={})
    assert not said_by("echoscu", port, "PACS 1")[0]


def test_with_no_sites_the_ae_title_is_the_site_and_a_pause_completes_the_delivery(tmp_path, weights):
    certificates(tmp_path, ("server", "pacs", "other"))
    files = {"HILUM_TLS_CERT": "server.pem", "HILUM_TLS_KEY": "server.key", "HILUM_DICOM_CLIENT_CA": "pacs.pem"}
    settings = {name: tmp_path / file for name, file in files.items()}
    sent = sorted(put(tmp_path / "sent", {f"{n}.dcm": file for n, file in enumerate(new_files(2))}).iterdir())

    def tls(name):
        return ["--enable-tls", tmp_path / f"{name}.key", tmp_path / f"{name}.pem", "+cf", tmp_path / "server.pem"]

    with GatewayServer(tmp_path, settings | {"HILUM_STORE": tmp_path / "store", "HILUM_QUIET_SECONDS": 2}) as server:
        api = Api([server.url], None, verify=ssl.create_default_context(cafile=tmp_path / "server.pem"))
        port = server.dicom_port
        with socket.create_connection(("127.0.0.1", port)):  # a silent client holds up nobody
            assert not said_by("echoscu", port, "NORTH")[0]
            assert not said_by("echoscu", port, "NORTH", *tls("other"))[0]
            has_sent, said = said_by("storescu", port, "NORTH", *tls("pacs"), *sent)
        assert has_sent, said
        (view,) = deliveries(api, "north")
        assert re.fullmatch(r"dicom-\d{8}-\d{6}", view["name"])
        assert api.ended(path_of("north", view["name"]))["images"] == 2
        api("PUT", "/sites/north", json={"dicom_senders": [{"ae_title": "NORTH", "certificate": "pacs"}]})
        assert [said_by("echoscu", port, title, *tls("pacs"))[0] for title in ("NORTH", "SOUTH")] == [True, False]


def test_a_file_that_cannot_be_stored_is_never_acknowledged(hilum, tmp_path):
    api, port = hilum.api, hilum.servers[0].dicom_port
    site = site_of(api, "UNLUCKY")
    first, second = sorted(put(tmp_path, {f"{n}.dcm": file for n, file in enumerate(new_files(2))}).iterdir())
    assert said_by("storescu", port, "UNLUCKY", first)[0]
    folder = stored(hilum, pydicom.dcmread(first).SOPInstanceUID)[0].parent
    folder.rename(tmp_path / "away")
    folder.write_text("a file in the folder's way")
    assert "OutOfResources" in said_by("storescu", port, "UNLUCKY", second)[1]
    assert stow(api, site, [second.read_bytes()]).status_code == 503
    folder.unlink()
    (tmp_path / "away").rename(folder)
    assert said_by("storescu", port, "UNLUCKY", second)[0]
    assert audited(api, site)["images"] == 2
