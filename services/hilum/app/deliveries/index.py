"""The page that lists deliveries."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from jinja2 import Environment

from hilum.app.deliveries.records import Delivery
from hilum.engine import layout
from hilum.engine.store import Store


def write_index(store: Store, deliveries: Iterable[Delivery], unreadable: Sequence[str] = ()) -> None:
    """`unreadable` are the keys of records that cannot be read."""
    latest_first = sorted(deliveries, key=lambda delivery: delivery.arrived, reverse=True)
    kept = set(store.names(layout.AUDITS))
    reports = {delivery.job_id for delivery in latest_first if delivery.state == "audited"} & kept
    template = Environment(autoescape=True, trim_blocks=True).from_string(
        Path(__file__).with_name("index.html").read_text("utf-8")
    )
    store.put(
        layout.DELIVERY_INDEX, template.render(deliveries=latest_first, reports=reports, unreadable=unreadable).encode()
    )
