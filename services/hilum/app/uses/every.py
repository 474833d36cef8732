"""All use cases of one process."""

from hilum.app.app import App
from hilum.app.deliveries.audited import AuditedTables
from hilum.app.uses.accounts import AccountUses
from hilum.app.uses.collections import CollectionUses
from hilum.app.uses.decisions import DecisionUses
from hilum.app.uses.deliveries import DeliveryUses
from hilum.app.uses.dicom import DicomUses
from hilum.app.uses.exports import ExportUses
from hilum.app.uses.images import ImageUses
from hilum.app.uses.jobs import JobUses
from hilum.app.uses.models import ModelUses
from hilum.app.uses.reviews import ReviewUses
from hilum.app.uses.sending import SendingUses
from hilum.app.uses.sites import SiteUses


class Uses:
    def __init__(self, app: App) -> None:
        self.jobs = JobUses(app)
        self.models = ModelUses(app)
        self.images = ImageUses(app, self.models)
        self.collections = CollectionUses(app, self.images)

        audited = AuditedTables(app)
        self.sending = SendingUses(app)
        self.dicom = DicomUses(app)
        self.deliveries = DeliveryUses(app, audited)
        self.decisions = DecisionUses(app, audited)
        self.reviews = ReviewUses(app, audited)
        self.exports = ExportUses(app, audited)

        self.sites = SiteUses(app)
        self.accounts = AccountUses(app)
