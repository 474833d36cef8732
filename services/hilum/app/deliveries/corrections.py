"""Recognises a delivery that corrects an earlier one of its site, though it came under another name."""

from collections import Counter
from typing import NamedTuple

import polars as pl
from sqlalchemy import select

from hilum.app.app import App
from hilum.app.database.tables import Delivery, Review
from hilum.app.deliveries.records import record_of
from hilum.app.deliveries.results import last_result
from hilum.app.reviews.tables import read_tables
from hilum.domain.wording import count

_OF_THE_SOUND, _OF_ALL = 0.8, 0.5
"""A correction has more than these shares of an earlier delivery's images again. It may leave out the faulty ones."""


class Overlap(NamedTuple):
    """With an earlier delivery that nobody has decided on."""

    earlier: Delivery
    is_correction: bool
    remark: str


def _tables(app: App, job_id: str) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """None if the audit has expired, or is of release 1."""
    outcome = app.jobs.outcome(job_id)
    if outcome is None or "flags.csv" not in outcome.files:
        return None
    return read_tables(
        app.jobs.read_file(job_id, outcome, "images.csv"), app.jobs.read_file(job_id, outcome, "flags.csv")
    )


def _sound_images(app: App, earlier: Delivery, job_id: str) -> tuple[int, int, int] | None:
    """How many the earlier delivery kept, how many of those identify nobody, and how many of these have come again."""
    theirs, ours = _tables(app, earlier.last_job or ""), _tables(app, job_id)
    if theirs is None or ours is None:
        return None
    images, flags = theirs
    kept = images.filter(keep="true")
    sound = kept.join(flags.filter(pl.col("flag").str.starts_with("identity_in")), on="row", how="anti")
    resent = sound.join(ours[0], left_on="image_id", right_on="elsewhere_id", how="semi")
    return kept.height, sound.height, resent.height


def _overlap(app: App, earlier: Delivery, job_id: str, shared: int, images: int) -> Overlap:
    kept, sound, resent = _sound_images(app, earlier, job_id) or (images, images, min(shared, images))
    if shared <= _OF_ALL * kept or (sound and resent <= _OF_THE_SOUND * sound):
        remark = (
            f"It repeats {count(shared, 'image')} of an earlier delivery that nobody has decided on. If they are "
            "corrections, send that one back, or confirm their flags there and accept it. They are then kept here."
        )
        return Overlap(earlier, is_correction=False, remark=remark)
    remark = f"It lacks {count(sound - resent, 'sound image')} of the delivery that it replaces."
    return Overlap(earlier, is_correction=True, remark=remark if resent < sound else "")


def overlap_of(app: App, delivery: Delivery, job_id: str, shared: Counter[str]) -> Overlap | None:
    """One that was accepted may be in a training set, so only a person can have it replaced."""
    names = [title.removeprefix(f"{delivery.site}/") for title in shared]
    undecided = select(Delivery).filter_by(site=delivery.site, state="audited").where(Delivery.name.in_(names))
    with app.database.reading() as session:
        earlier = session.scalars(undecided.where(Delivery.first_completed < delivery.first_completed)).all()
        sizes = {each: record_of(result).images or 0 for each in earlier if (result := last_result(session, each))}
    overlaps = [_overlap(app, each, job_id, shared[each.title], images) for each, images in sizes.items()]
    return max(overlaps, key=lambda overlap: overlap.is_correction, default=None)


def reviews_of_the_sent_back(app: App, delivery: Delivery, job_id: str) -> list[Review]:
    """What people said of this delivery's images, when its site sent them before in vain."""
    sent_back = select(Review).join(Delivery).where(Delivery.site == delivery.site, Delivery.state == "sent_back")
    with app.database.reading() as session:
        reviews = list(session.scalars(sent_back))
    if not reviews or (tables := _tables(app, job_id)) is None:
        return []
    own = set(tables[0]["image_id"])
    return [review for review in reviews if review.image in own]
