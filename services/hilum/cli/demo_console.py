"""`hilum demo --console`: a gateway on loopback, with two invented sites that deliver to it."""

import io
import tempfile
import threading
import zipfile
from collections.abc import Callable
from pathlib import Path

from hilum.app.access.caller import Caller
from hilum.app.app import App
from hilum.app.deliveries.lookup import Named
from hilum.app.logs import quieten_logging
from hilum.app.options.locations import ServerLocator
from hilum.app.uses.every import Uses
from hilum.app.uses.sites import Sender, SiteSetup
from hilum.cli.demo import add_unfit_images, draw_dataset
from hilum.cli.terminal import say
from hilum.engine.settings import Settings, load_settings
from hilum.imaging.phantom import FAINT
from hilum.models.pretrained import pull
from hilum.server.serve import GATEWAY, serve

_HTTP, _DICOM = "127.0.0.1:8080", "127.0.0.1:11112"
_SITES = ("lakeside-demo", "hilltop-demo")
_STORESCU = "python -m pynetdicom storescu --required-contexts"
"""Without that flag it sends no compressed file. DCMTK's program of the same name refuses the flag."""


def _sound(seed: int, patients: int) -> Callable[[Path], None]:
    return lambda folder: draw_dataset(folder, patients=patients, seed=seed, faults=False)


def _faulty(folder: Path) -> None:
    draw_dataset(folder, density=FAINT)
    add_unfit_images(folder)


_DELIVERIES = {
    Named(_SITES[0], "emergency-films"): _faulty,
    Named(_SITES[1], "batch-1"): _sound(11, 60),
    Named(_SITES[1], "batch-2"): _sound(12, 90),
    Named(_SITES[1], "batch-3"): _sound(13, 240),
}


def _zip_of(draw: Callable[[Path], None]) -> bytes:
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(packed, "w") as archive:
        draw(Path(folder))
        for path in sorted(Path(folder).rglob("*.*")):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()


def _deliver(app: App, uses: Uses) -> None:
    """Only what is not there from an earlier run."""
    demo = Caller("the demo", "admin", frozenset(), ServerLocator(app.store, ()))
    known = {(view.site, view.name) for view in uses.deliveries.page(demo, None, (), 1000, "")[0]}
    for site in [site for site in _SITES if site not in uses.sites.names(demo)]:
        senders = [Sender(ae_title=site.removesuffix("-demo"))]
        uses.sites.put(demo, site, SiteSetup(settings="anonymous: false\n", dicom_senders=senders))
    for named, draw in _DELIVERIES.items():
        if named not in known:
            uses.sending.put_zip(demo, named, [_zip_of(draw)])


def demo_console(out: Path) -> None:
    """It has a store of its own. Of the user's settings it takes none that could lead to real data."""
    given = load_settings()
    http, dicom = given.http_listen or _HTTP, given.dicom_listen or _DICOM
    own = {"store": str(out.absolute() / "console-store"), "quiet_seconds": 10}
    settings = Settings.model_construct(
        None, **own, **given.model_dump(include={"models", "workers", "metrics_listen"})
    )
    pull(settings.models)

    def once_serving(app: App, uses: Uses) -> None:
        quieten_logging()
        say(f"The console is at http://{http}/ and asks for no sign-in. Ctrl-C stops it.")
        say("Two invented sites are delivering drawn films. Their audits take a few minutes.")
        say(f"To send DICOM files as one of them: {_STORESCU} -aet LAKESIDE {dicom.replace(':', ' ')} FILE...")
        threading.Thread(target=_deliver, args=(app, uses), daemon=True).start()

    serve([GATEWAY], None, settings, http=http, dicom=dicom, once_serving=once_serving)
