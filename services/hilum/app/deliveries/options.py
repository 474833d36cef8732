"""Builds a delivery's job, from its site's settings and its own hilum.yaml."""

import os

from hilum.app.database.tables import Delivery, Site
from hilum.app.deliveries.comparisons import Comparisons
from hilum.app.deliveries.records import located
from hilum.app.options.building import assemble_job
from hilum.app.options.config_file import CONFIG_NAME, ConfigFile, Options, own_config
from hilum.app.options.locations import ServerLocator
from hilum.domain.errors import HilumError, InputError
from hilum.domain.specs import AuditSpec, DatasetOptions, Delivered, Job
from hilum.engine.places import S3, locate, relative_path, without_links
from hilum.engine.settings import Settings
from hilum.engine.store import Store
from hilum.ingestion.tables.grid import TABLE_SUFFIXES

_NOT_A_ZIP = "only folders and zips can be read; unpack it, or ask for it as a zip"


class SiteSettingsError(HilumError):
    """Our fault and not the sender's, so no `InputError`."""


class _SiteLocator(ServerLocator):
    """Offers a delivery's own files wherever they lie, and nothing of another site's, whatever `roots` cover."""

    def __init__(self, store: Store, settings: Settings, site: Site, own: str, roots: list[str]) -> None:
        super().__init__(store, [*filter(None, [site.folder]), *roots], settings.triton_models)
        self._own = own
        self._folder = site.folder
        self._incoming = os.path.dirname(site.folder) if site.folder else settings.incoming

    def _offers(self, location: str) -> bool:
        def lies_in(inner: str, folder: str | None) -> bool:
            return folder is not None and relative_path(without_links(inner), without_links(folder)) is not None

        if lies_in(self._own, self._store.location) and lies_in(location, self._own):
            return True
        # A table stands for its whole folder.
        reach = os.path.dirname(location) if location.lower().endswith(TABLE_SUFFIXES) else location
        touches_incoming = self._incoming and (lies_in(location, self._incoming) or lies_in(self._incoming, reach))
        if touches_incoming and not lies_in(location, self._folder):
            return False
        return super()._offers(location)


def _buckets(settings: Settings) -> list[str]:
    return [S3 + bucket.removeprefix(S3) for bucket in settings.buckets]


def site_configs(store: Store, settings: Settings, site: Site, title: str, location: str) -> list[ConfigFile]:
    """The weakest first. Their relative paths start from the delivery."""
    locator = _SiteLocator(store, settings, site, location, _buckets(settings))
    texts = {CONFIG_NAME: site.folder_settings, "the site's settings": site.settings.encode()}
    try:
        configs = [ConfigFile(name, text, locator, location) for name, text in texts.items() if text]
        assemble_job("audit", [(title, location, configs, {})], locator)
        for config in configs:  # an anonymous report would hide any other name, wherever those words occur
            config.name = CONFIG_NAME
    except InputError as error:
        raise SiteSettingsError(
            str(error),
            anonymous=f"the site's settings on our side cannot be used: {error.anonymous or 'see the full reason'}. "
            "The sender has nothing to do. It is audited again when they are changed",
        ) from error
    return configs


def _allowed(stated: tuple[str, ...], default: list[str], compared: Comparisons) -> tuple[str, ...]:
    """Settings can narrow what a delivery is compared with, and never widen it."""
    if not stated or "*" in stated:
        return tuple(default)
    return tuple(name for name in compared.collections if name in stated)


def job_for(store: Store, settings: Settings, site: Site, delivery: Delivery, compared: Comparisons) -> Job:
    """This opens the sender's files."""
    location = located(store, delivery.location)
    place = locate(location)
    if not place.exists():
        raise HilumError.naming_nobody("its files are no longer there; it is audited when they are back")
    if place.is_file() and place.suffix.lower() != ".zip":
        raise InputError.naming_nobody(_NOT_A_ZIP)
    configs = site_configs(store, settings, site, delivery.title, location)
    stated = {name for config in configs for name in config.options}
    # The sender's own file may only say how to read it, and the site's settings outrank it.
    if own := own_config(location, _SiteLocator(store, settings, site, location, [])):
        own.options = {name: value for name, value in own.options.items() if name in DatasetOptions.model_fields}
        configs.insert(0, own)
    flags: Options = {} if "anonymous" in stated else {"anonymous": True}
    if delivery.labels:
        flags["labels"] = [located(store, delivery.labels)]
    locator = _SiteLocator(store, settings, site, location, _buckets(settings))
    job = assemble_job("audit", [(delivery.title, location, configs, flags)], locator)
    options = job.spec(AuditSpec)
    history = _allowed(options.history, compared.history, compared)
    comparing = {
        "collections": _allowed(options.collections, compared.collections, compared),
        "history": tuple(name for name in history if name not in compared.of_other_sites),
    }
    changes = {
        "options": options.model_copy(update=comparing),
        "remember_as": delivery.title,
        "delivered": Delivered(site=delivery.site, unread=compared.unread),
    }
    return job.model_copy(update=changes)
