"""What the console calls things."""

from typing import NamedTuple

from hilum.app.deliveries.views import DeliveryView


class Badge(NamedTuple):
    text: str
    tone: str
    """A class in the style sheet."""


STATES = {
    "arriving": Badge("Arriving", "busy"),
    "waiting": Badge("Waiting", "busy"),
    "auditing": Badge("Auditing", "busy"),
    "audited": Badge("To decide", "open"),
    "unreadable": Badge("Unreadable", "fail"),
    "error": Badge("Not audited", "fail"),
    "accepted": Badge("Accepted", "pass"),
    "sent_back": Badge("Sent back", "quiet"),
    "replaced": Badge("Replaced", "quiet"),
}
STATUSES = {
    "pass": Badge("Pass", "pass"),
    "warn": Badge("Warn", "warn"),
    "fail": Badge("Fail", "fail"),
    "inconclusive": Badge("Inconclusive", "quiet"),
    "not_assessed": Badge("Not assessed", "quiet"),
}
_DECISIONS = {"accept": "Accept", "accept_in_part": "Accept in part", "send_back": "Send back", None: "No advice"}
ORIGINS = {"folder": "through the incoming folder", "upload": "as an upload", "dicom": "as DICOM"}
ROLES = {"sender": "Sender", "reviewer": "Reviewer", "admin": "Administrator"}
FILES = {
    "report.html": "The report",
    "for-the-sender.csv": "The hospital's sheet: each file to mend, and how",
    "images.csv": "A row for every file, and whether it is kept",
    "flags.csv": "Everything found about single images",
    "predictions.csv": "The model's answer for every image",
    "report.json": "Every figure, for programs",
}
FLAGS = {
    "unreadable": "Cannot be read",
    "missing": "Did not arrive",
    "not_chest": "Not a chest",
    "lateral": "Lateral film",
    "turned": "Turned",
    "inverted": "Negative",
    "cropped": "Chest cut off",
    "exposure": "Too bright or dark",
    "too_small": "Too small",
    "screenshot": "Screenshot",
    "not_axial": "Not axial",
    "mirrored": "Mirrored",
    "header_disagrees": "Header disagrees",
    "beyond_lungs": "Beyond the lungs",
    "other_reconstruction": "Second reconstruction",
    "missing_slices": "Slices missing",
    "chest_cut_off": "Series cut off",
    "reconstructions_disagree": "Reconstructions disagree",
    "identity_in_header": "Identity in the header",
    "identity_in_pixels": "Identity in the picture",
    "identity_in_name": "Identity in the file's name",
    "identity_in_table": "Identity in a table",
    "identity_in_text": "Identity in a text file",
    "possible_identity": "Possible identity",
    "not_screened": "Not screened",
    "suspect_label": "Label looks wrong",
    "unlisted": "Not in the table",
    "rows_disagree": "Table rows disagree",
    "copy": "Copy",
    "copies_disagree": "Copies' labels disagree",
    "delivered_before": "Delivered before",
    "across_splits": "In several splits",
    "no_lung_mask": "Lungs not found",
    "no_counterpart": "Left out by the remedy",
}


def advice(delivery: DeliveryView) -> Badge:
    """Sound files may still teach a model the wrong thing. So only a passed audit is ever shown in green."""
    tone = "fail" if delivery.decision == "send_back" else "pass" if delivery.verdict == "pass" else "plain"
    return Badge(_DECISIONS[delivery.decision], tone if delivery.decision else "quiet")
