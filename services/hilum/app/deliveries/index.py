"""The read-only page that lists every site's deliveries. It is kept in the store."""

from pathlib import Path

from jinja2 import Environment
from sqlalchemy import select

from hilum.app.app import App
from hilum.app.database.tables import Delivery, Trouble
from hilum.app.deliveries.views import views_of
from hilum.engine import layout
from hilum.engine.records import unreadable_records

_MOST_LISTED = 2000


class Index:
    def __init__(self, app: App) -> None:
        self._app = app
        source = Path(__file__).with_name("index.html").read_text("utf-8")
        self._template = Environment(autoescape=True, trim_blocks=True).from_string(source)
        self._written = ""

    def write(self) -> None:
        with self._app.database.reading() as session:
            latest = list(session.scalars(select(Delivery).order_by(Delivery.arrived.desc()).limit(_MOST_LISTED)))
            troubles = list(session.scalars(select(Trouble).order_by(Trouble.id)))
        page = self._template.render(
            deliveries=views_of(self._app, latest, sees_all_sites=True),
            is_cut_short=len(latest) == _MOST_LISTED,
            reports=set(self._app.store.names(layout.AUDITS)),  # others have expired
            troubles=troubles,
            unreadable=unreadable_records(),
        )
        if page != self._written:
            self._app.store.put(layout.DELIVERY_INDEX, page.encode())
            self._written = page
