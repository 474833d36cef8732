"""The DICOM receiver against DCMTK's storescp: python benchmarks/receiver.py SHARED

storescu sends distinct, uncompressed files to each over one association. Hilum answers only once a file and its row
are on the disk; storescp does not wait for that. So the time that the disk alone needs is measured too. DCMTK has
TCP_NODELAY set, without which it waits 40 ms for each file. storescp cannot be bound to loopback, so run this on a
machine that nobody else can reach.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import pydicom
from common import in_turns, timed
from dicom_peers import installed, said_by

from hilum.engine.files import write_whole

from builders import dicom, put
from gateway import GatewayServer
from servers import Server, free_port

KINDS = {"CT slices of 0.5 MB": (512, 400), "films of 8 MB": (2048, 50)}
"""Their side, and their number."""


def send(port, files):
    seconds, (has_sent, said) = timed(lambda: said_by("storescu", port, "NORTH", *files))
    assert has_sent, said
    return seconds


def to_hilum(files):
    with (
        tempfile.TemporaryDirectory() as folder,
        GatewayServer(Path(folder), {"HILUM_STORE": f"{folder}/store"}) as server,
    ):
        return send(server.dicom_port, files)


def to_storescp(files):
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [installed("storescp"), "--output-directory", folder, "--max-pdu", 131072, port]
        with Server(command, port, Path(folder, "log"), {"TCP_NODELAY": 1}):
            return send(port, files)


def to_disk(files):
    """As the store writes them, with no network, no parsing and no database."""
    contents = [file.read_bytes() for file in files]
    with tempfile.TemporaryDirectory() as folder:
        return timed(lambda: [write_whole(Path(folder, str(n)), content) for n, content in enumerate(contents)])[0]


def compare(films, name, side, number):
    with tempfile.TemporaryDirectory() as folder:
        for each in range(number):
            film = cv2.resize(films[each % len(films)][each // len(films) :], (side, side))
            put(folder, {f"{each}.dcm": dicom(film, StudyInstanceUID=f"1.2.3.{each // 100 if side < 1000 else each}")})
        files = sorted(Path(folder).iterdir())
        ours, theirs, disk = in_turns(lambda: to_hilum(files), lambda: to_storescp(files), lambda: to_disk(files))
    print(
        f"{name}: Hilum {number / ours:.0f}/s, storescp {number / theirs:.0f}/s: {theirs / ours:.2f} of its rate; "
        f"the disk alone {number / disk:.0f}/s",
        flush=True,
    )


def main(shared):
    films = [pydicom.dcmread(path).pixel_array for path in sorted(Path(shared).glob("data/rsna/*.dcm"))]
    for name, (side, number) in KINDS.items():
        compare(films, name, side, number)


if __name__ == "__main__":
    main(*sys.argv[1:])
