"""Tells later audits which images an accepted delivery holds, where people have departed from its audit."""

import polars as pl

from hilum.app.app import App
from hilum.app.database.tables import Delivery
from hilum.app.deliveries.lifecycle import compare_later_ones_again
from hilum.app.reviews.rulings import Reviewed
from hilum.ingestion.collections import Acceptance, acceptance_of, note_acceptance


def _acceptance(reviewed: Reviewed) -> Acceptance:
    images = reviewed.images.drop_nulls("image_id")
    restored = images.filter("keep", pl.col("dropped_by").is_not_null())
    released = images.filter(pl.col("dropped_by").is_null()).join(images.filter("keep"), on="image_id", how="anti")
    return Acceptance(restored=tuple(restored["image_id"].sort()), released=tuple(released["image_id"].sort()))


def note_holdings(app: App, delivery: Delivery, reviewed: Reviewed | None) -> None:
    """When it is accepted, and again for each export. Later deliveries that this could change are compared again."""
    before, acceptance = acceptance_of(app.store, delivery.title), _acceptance(reviewed) if reviewed else Acceptance()
    if acceptance == before:
        return
    note_acceptance(app.store, delivery.title, acceptance)
    before = before or Acceptance()
    if acceptance != before:
        has_gained = bool({*acceptance.restored} - {*before.restored} or {*before.released} - {*acceptance.released})
        with app.database.writing() as session:
            compare_later_ones_again(session, delivery, has_gained=has_gained)
