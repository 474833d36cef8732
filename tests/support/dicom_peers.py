"""Real senders of DICOM: DCMTK's tools and Orthanc."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx2

from servers import Server, answers, free_port, unavailable

_DICOM_WEB = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


def installed(name):
    """Not from the PATH, where pynetdicom has put scripts of the same names."""
    return shutil.which(name, path="/usr/bin:/usr/sbin") or unavailable(
        f"{name} is not installed; see .ci/install-servers"
    )


def dcmtk(tool, port, title, *arguments):
    """The running process. What it says is on its `stdout`."""
    command = [installed(tool), "--verbose", "--aetitle", title, "127.0.0.1", port, *arguments]
    environment = os.environ | {"TCP_NODELAY": "1"}
    return subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    )


def said_by(tool, port, title, *arguments):
    """Whether it succeeded, and what it said."""
    with dcmtk(tool, port, title, *arguments) as process:
        said = process.communicate(timeout=300)[0]
    return process.returncode == 0, said


def stow_request(files):
    parts = b"".join(b"--cut\r\nContent-Type: application/dicom\r\n\r\n" + file + b"\r\n" for file in files)
    content_type = 'multipart/related; type="application/dicom"; boundary=cut'
    return {"content": parts + b"--cut--\r\n", "headers": {"Content-Type": content_type}}


class OrthancServer(Server):
    """It knows Hilum as a modality and as a DICOMweb server. It has no DICOM port of its own."""

    def __init__(self, folder, dicom_port, stow_url, token):
        port = free_port()
        configuration = {
            "StorageDirectory": str(folder / "orthanc"),
            "IndexDirectory": str(folder / "orthanc"),
            "SyncStorageArea": False,
            "HttpPort": port,
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": False,
            "DicomServerEnabled": False,
            "DicomAet": "ORTHANC",
            "DicomModalities": {"hilum": ["HILUM", "127.0.0.1", dicom_port]},
            "Plugins": [str(_DICOM_WEB)],
            "DicomWeb": {"Servers": {"hilum": {"Url": stow_url, "HttpHeaders": {"Authorization": f"Bearer {token}"}}}},
        }
        (folder / "orthanc.json").write_text(json.dumps(configuration))
        command = [installed("Orthanc"), folder / "orthanc.json"]
        super().__init__(command, port, folder / "orthanc.log", {"no_proxy": "127.0.0.1", "TCP_NODELAY": "1"})
        self._client = httpx2.Client(base_url=f"http://{self.address}", timeout=300, trust_env=False)

    def is_ready(self):
        return answers(f"http://{self.address}/system")

    def post(self, path, **options):
        response = self._client.post(path, **options)
        assert response.is_success, (response.text, self.log.read_text()[-2000:])
        return response.json()

    def load(self, files):
        """Answers with its ids of their studies."""
        return sorted({self.post("/instances", content=file.read_bytes())["ParentStudy"] for file in files})
