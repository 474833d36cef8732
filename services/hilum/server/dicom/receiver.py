"""C-ECHO and C-STORE."""

import ssl
import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from pydicom import Dataset
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from hilum.app import metrics
from hilum.app.logs import log, log_error
from hilum.app.reasons import anonymous_reason
from hilum.app.uses.dicom import DicomUses, Peer
from hilum.domain.errors import ForbiddenError, InputError, UnavailableError
from hilum.engine.addresses import host_and_port, is_loopback
from hilum.engine.settings import Settings
from hilum.ingestion.source import MAX_FILE_BYTES
from hilum.server.dicom import statuses
from hilum.server.dicom.connections import IDLE_SECONDS, LARGEST_PDU, Server, read_in_large_pieces
from hilum.server.security import tls_context

_MOST_ASSOCIATIONS, _MOST_OF_A_SITE = 500, 25
_LONGEST_COMMENT = 64
# The result, source and reason of a rejection (PS3.8 table 9-21).
_UNKNOWN_CALLING_TITLE, _CONGESTED = (1, 1, 3), (2, 3, 1)
_STATUSES = {
    ForbiddenError: statuses.NOT_AUTHORISED,
    InputError: statuses.CANNOT_UNDERSTAND,
    UnavailableError: statuses.OUT_OF_RESOURCES,
    MemoryError: statuses.OUT_OF_RESOURCES,
}


@dataclass
class _Transfer:
    peer: Peer
    site: str
    file_bytes: int = 0
    """Of the file that is coming in."""


def _peer_of(association: Association) -> Peer:
    connection = association.dul.socket.socket  # type: ignore[union-attr]
    certificate: Any = connection.getpeercert() if isinstance(connection, ssl.SSLSocket) else None
    subject = dict(pair for part in (certificate or {}).get("subject", ()) for pair in part)
    request: Any = association.requestor.primitive
    return Peer(request.calling_ae_title, association.requestor.address, subject.get("commonName"))


def _reject(association: Association, why: tuple[int, int, int]) -> None:
    association.acse.send_reject(*why)
    association.kill()


def _failure(error: Exception) -> Dataset:
    answer = Dataset()
    answer.Status = next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), statuses.PROCESSING_FAILURE)
    answer.ErrorComment = (anonymous_reason(error) or "see Hilum's log")[:_LONGEST_COMMENT]
    return answer


def check_may_receive(address: str, settings: Settings) -> None:
    if settings.dicom_client_ca and (settings.dicom_plain or not settings.tls_cert):
        raise InputError("HILUM_DICOM_CLIENT_CA needs HILUM_TLS_CERT and HILUM_TLS_KEY, and no HILUM_DICOM_PLAIN")
    if not (is_loopback(address) or settings.tls_cert or settings.dicom_plain or settings.insecure):
        raise InputError(
            f"receiving DICOM on {address} needs HILUM_TLS_CERT and HILUM_TLS_KEY; HILUM_DICOM_PLAIN=true does without"
        )


class Receiver:
    """It takes its port at once, so that a second server fails before it has started any job."""

    def __init__(self, address: str, settings: Settings) -> None:
        _config.UNRESTRICTED_STORAGE_SERVICE = True  # the audit, and not the negotiation, says what is of no use
        _config.LOG_HANDLER_LEVEL = "none"
        self._is_on_loopback = is_loopback(address)
        self._lock = threading.Lock()
        self._transfers = WeakKeyDictionary[Association, _Transfer]()
        self._entity = AE("HILUM")
        self._entity.add_supported_context(Verification)
        self._entity.maximum_associations = _MOST_ASSOCIATIONS
        self._entity.maximum_pdu_size = LARGEST_PDU
        self._entity.network_timeout = IDLE_SECONDS
        handlers: Any = [
            (evt.EVT_CONN_OPEN, read_in_large_pieces),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_DATA_RECV, self._on_data),
            (evt.EVT_C_STORE, self._on_store),
        ]
        try:
            server: Any = self._entity.make_server(host_and_port(address), evt_handlers=handlers, server_class=Server)
        except OSError as error:
            raise InputError(f"cannot listen on {address}: {error.strerror}") from error
        self._server: Server = server
        self._server.tls = None if settings.dicom_plain else tls_context(settings, settings.dicom_client_ca)
        self.address = f"{address.rpartition(':')[0]}:{self._server.server_address[1]}"
        self.has_tls = self._server.tls is not None

    def _admit(self, association: Association, transfer: _Transfer) -> bool:
        """No site can take every place."""
        with self._lock:
            running = [
                other for other, its in self._transfers.items() if its.site == transfer.site and other.is_alive()
            ]
            if len(running) < _MOST_OF_A_SITE:
                self._transfers[association] = transfer
        return association in self._transfers

    def _on_request(self, event: Event) -> None:
        """pynetdicom goes on to accept an association if this raises."""
        try:
            peer = _peer_of(event.assoc)
            (site,) = self._uses.sender(peer, is_on_loopback=self._is_on_loopback).sites
            if not self._admit(event.assoc, _Transfer(peer, site)):
                _reject(event.assoc, _CONGESTED)
        except InputError as error:
            metrics.DICOM_STRANGERS.inc()
            log("refused a DICOM sender", ae_title=peer.ae_title, address=peer.address, reason=error.anonymous)
            _reject(event.assoc, _UNKNOWN_CALLING_TITLE)
        except Exception as error:
            log_error("cannot take an association", error)
            _reject(event.assoc, _CONGESTED)

    def _on_data(self, event: Event) -> None:
        """A file is held in memory until it is whole, and nothing tells its size beforehand."""
        if transfer := self._transfers.get(event.assoc):
            transfer.file_bytes += len(event.data)
            if transfer.file_bytes > MAX_FILE_BYTES:
                log("a DICOM file is over the limit of 2 GiB", site=transfer.site)
                metrics.DICOM_FILES.labels("refused").inc()
                event.assoc.dul.socket.close()  # type: ignore[union-attr]

    def _on_store(self, event: Event) -> int | Dataset:
        try:
            transfer = self._transfers[event.assoc]
            transfer.file_bytes = 0
            # Asked again, so that a sender who is taken off the list is stopped at once.
            caller = self._uses.sender(transfer.peer, is_on_loopback=self._is_on_loopback)
            self._uses.receive(caller, transfer.site, event.encoded_dataset())
        except Exception as error:
            log_error("a DICOM file was not stored", error)
            return _failure(error)
        return statuses.SUCCESS

    def start(self, uses: DicomUses) -> None:
        self._uses = uses
        self._entity._servers.append(self._server)  # as `start_server` does, which cannot take another class
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self) -> None:
        """Running associations are aborted. Their senders send again whatever had no answer."""
        self._entity.shutdown()
