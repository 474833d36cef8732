"""Silva's study of duplicates: do embeddings and pixels agree, and what does removal do to accuracy?"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.contract import Check
from hilum.checks.needs import Plan, need
from hilum.checks.shared.copies import MOST_FOR_ALL_PAIRS, copies, is_removable, pixel_cosines, similarity_chart
from hilum.checks.shared.figures import partial, too_few
from hilum.checks.shared.samples import backbone
from hilum.classifier.measures import ViewFeatures
from hilum.domain.arrays import Array
from hilum.domain.evidence import Charts, Grid
from hilum.domain.policy import Share, Status, Thresholds
from hilum.domain.report import Finding
from hilum.domain.values import Table
from hilum.domain.wording import percent
from hilum.imaging.regions import THUMBNAIL
from hilum.models.backbone import LAST_STAGE
from hilum.stats.design import FOLDS
from hilum.stats.grouping import components, partition, seeded_ranks
from hilum.stats.learners import Standardiser
from hilum.stats.valley import EDGES, valley_threshold

_EMBEDDING = ViewFeatures(views=(THUMBNAIL,))
_BLOCK = 250
_MIN_PER_CLASS = 20
_MOST_CLASSES = 12
_T_OF_FOLDS = 2.3
"""Student's factor for a 95% interval, from two sets of five folds."""
_ALL_THE_SAME = "Leave the copies out all the same: a large network can learn them by heart."


class Limits(Thresholds):
    accuracy_drop_warn: Share = 0.03


@need(backbone, seconds=lambda images, _: 0.0012 * images if images <= MOST_FOR_ALL_PAIRS else 0)
async def embeddings(plan: Plan) -> Table | None:
    if plan.catalogue.usable > MOST_FOR_ALL_PAIRS:
        return None
    return await plan.measured(plan.catalogue.usable_rows, _EMBEDDING, "Embedding images")


def _embedding_groups(embeddings: Array) -> tuple[Array, float, Array]:
    """The histogram of highest cosines, its threshold, and each image's group above it."""
    units = embeddings.astype(np.float32)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    everyone = np.arange(len(units))

    def cosines(rows: Array) -> Array:
        block: Array = units[rows] @ units.T
        block[np.arange(len(rows)), rows] = -1
        return block

    blocks = np.array_split(everyone, len(units) // _BLOCK + 1)
    highest = np.concatenate([cosines(rows).max(1) for rows in blocks])
    histogram = np.histogram(highest.clip(max=1), EDGES)[0]
    threshold, groups = valley_threshold(histogram), everyone
    alike = everyone[highest >= threshold]
    for rows in np.array_split(alike, len(alike) // _BLOCK + 1):
        first, second = np.nonzero((cosines(rows) >= threshold) & (groups[rows, None] != groups))
        groups = components(len(units), np.r_[np.c_[everyone, groups], np.c_[rows[first], second]])
    return histogram, threshold, groups


def _accuracies(features: Array, labels: Array, ranks: Array) -> Array:
    """Fold by class. The folds ignore copies and patients on purpose, as a careless split would."""
    from sklearn.linear_model import RidgeClassifier

    scaled = Standardiser(features)(features)
    members = labels[:, None] == np.unique(labels)
    folds = partition(np.arange(len(labels)), members, ranks, [1 / FOLDS] * FOLDS)
    table = []
    for held_out in (folds == fold for fold in range(FOLDS)):
        probe = RidgeClassifier(alpha=0.05 * scaled.shape[1], class_weight="balanced").fit(
            scaled[~held_out], labels[~held_out]
        )
        right = probe.predict(scaled[held_out]) == labels[held_out]
        table.append((right[:, None] & members[held_out]).sum(0) / members[held_out].sum(0))
    return np.array(table)


@dataclass(frozen=True)
class _Accuracies:
    """With and without the copies, fold by class."""

    classes: list[str]
    before: Array
    after: Array

    @property
    def drop(self) -> float:
        return float(self.before.mean() - self.after.mean())

    @property
    def error(self) -> float:
        return float(np.hypot(self.before.mean(1).std(ddof=1), self.after.mean(1).std(ddof=1)) / np.sqrt(FOLDS))


def _measure_accuracies(context: Context, rows: pl.DataFrame, features: Array) -> _Accuracies | None:
    kept = rows.filter("keep").drop_nulls("label")["label"].value_counts().filter(pl.col("count") >= _MIN_PER_CLASS)
    names = sorted(kept.sort("count", "label", descending=True)["label"].head(_MOST_CLASSES))
    if len(names) < 2 or context.catalogue.labelling.multi_label or not rows["duplicate_group"].count():
        return None
    labels = rows["label"].fill_null("").to_numpy().astype(str)
    ranks = seeded_ranks(
        rows.select(pl.format("{}/{}", "image_id", pl.int_range(pl.len()).over("image_id"))).to_series(),
        context.options.seed,
    )
    # The two differ in nothing but the copies, or an unusable image that is dropped would count as one.
    everyone = np.isin(labels, names)
    before, after = (
        _accuracies(features[chosen], labels[chosen], ranks[chosen])
        for chosen in (everyone, everyone & rows["is_best_copy"].to_numpy())
    )
    return _Accuracies(names, before, after)


def _copied_share(context: Context, rows: pl.DataFrame) -> float:
    """The mean over the classes of the share of images that have a copy. Only those can be learnt by heart."""
    has_copy = pl.col("duplicate_group").is_not_null()
    if context.catalogue.labelling.multi_label:
        return float(rows.select(has_copy.mean()).item())
    return float(np.mean(rows.group_by("label").agg(share=has_copy.mean())["share"].sort().to_numpy()))


def judge_inflation(limits: Limits, *, copied_share: float, drop: float | None = None, error: float = 0) -> Status:
    """A pass needs the copies to be too few to matter, or an interval of the drop that lies under the limit."""
    if drop is not None and drop > max(limits.accuracy_drop_warn, 3 * error):
        return "warn"
    is_small = drop is not None and drop + _T_OF_FOLDS * error <= limits.accuracy_drop_warn
    return "pass" if is_small or copied_share <= limits.accuracy_drop_warn else "not_assessed"


def _summary(status: Status, rows: pl.DataFrame, accuracies: _Accuracies | None) -> str:
    copied = rows["duplicate_group"].count()
    if not copied:
        return "No copies were found, so none can inflate the accuracy."
    if accuracies is None and status == "pass":
        few = f"Only {copied:,} of {rows.height:,} images have a copy"
        return f"{few}, so copies can hardly inflate the accuracy. {_ALL_THE_SAME}"
    if accuracies is None:
        return f"Not assessed: it needs one label for each image, and two classes of {_MIN_PER_CLASS} images or more."
    figures = (
        f"A probe's balanced accuracy is {percent(accuracies.before.mean())} with the copies, and "
        f"{percent(accuracies.after.mean())} without."
    )
    if status == "not_assessed":
        return f"{too_few(rows.height)} whether copies inflate the accuracy. {figures}"
    return f"{figures} {_ALL_THE_SAME}" if status == "pass" else figures


def _accuracy_table(accuracies: _Accuracies, rows: pl.DataFrame) -> Grid:
    spreads = [
        [f"{mean:.3f} ± {spread:.3f}" for mean, spread in zip(table.mean(0), table.std(0), strict=True)]
        for table in (accuracies.before, accuracies.after)
    ]
    part = partial(len(accuracies.classes), rows["label"].drop_nulls().n_unique(), "classes, the largest")
    return Grid(
        title="Accuracy in each class, with and without the copies",
        caption=f"{part} A linear probe on five folds that ignore copies; mean and standard deviation.".strip(),
        columns=["Class", "With copies", "Without"],
        rows=[list(row) for row in zip(accuracies.classes, *spreads, strict=True)],
    )


def assess(context: Context) -> Finding:
    rows = context.usable
    too_many = f"these methods compare all pairs, and are left out above {MOST_FOR_ALL_PAIRS:,} images"
    pixels = context.require(pixel_cosines, too_many)
    features = _EMBEDDING.read(context.workspace, context.workspace.table(context.require(embeddings)), THUMBNAIL)
    histogram, threshold, groups = _embedding_groups(features[:, LAST_STAGE])
    rows = rows.with_columns(context.workspace.table(pixels.groups)["pixel_group"], embedding_group=groups)
    by_pixel, by_embedding = is_removable("pixel_group"), is_removable("embedding_group")
    methods = {
        "Pixel cosine": by_pixel,
        "Embedding cosine": by_embedding,
        "Both": by_pixel & by_embedding,
        "Hilum's verified search": is_removable("duplicate_group"),
    }
    sizes = [rows.filter(removable).height for removable in methods.values()]
    confirmed = [
        rows.filter(removable & pl.col("duplicate_group").is_not_null()).height for removable in methods.values()
    ]
    accuracies = _measure_accuracies(context, rows, features)
    status = judge_inflation(
        context.thresholds(Limits),
        copied_share=_copied_share(context, rows),
        drop=accuracies.drop if accuracies else None,
        error=accuracies.error if accuracies else 0,
    )
    finding = Finding(
        status=status,
        summary=_summary(status, rows, accuracies),
        metrics={"embedding_removable": sizes[1], "embedding_threshold": threshold, "removable_by_both": sizes[2]},
        advice=["Distrust any accuracy that was measured with the copies in."] if status == "warn" else [],
        notes=[
            "The embedding is the pooled third stage of an ImageNet ResNet-18 at 64 px. Silva trains that network on "
            "the dataset itself."
        ],
        evidence=[
            Grid(
                title="What each method would remove",
                caption="Silva's two cosines miss cropped or retouched copies, and join look-alikes such as "
                "neighbouring CT slices. Only Hilum's verified search decides what is kept.",
                columns=["Method", "Images", "Share", "Verified as copies"],
                rows=[
                    [name, size, percent(size / rows.height), true]
                    for name, size, true in zip(methods, sizes, confirmed, strict=True)
                ],
            )
        ],
    )
    if accuracies:
        finding.metrics["balanced_accuracy_before"] = float(accuracies.before.mean())
        finding.metrics["balanced_accuracy_after"] = float(accuracies.after.mean())
        finding.evidence.append(_accuracy_table(accuracies, rows))
    finding.evidence += [
        Charts(title="Silva's pixel cosine", charts=[similarity_chart("", pixels.histogram, pixels.threshold)]),
        Charts(title="Silva's embedding cosine", charts=[similarity_chart("", histogram.tolist(), threshold)]),
    ]
    return finding


CHECK = Check(
    "embeddings",
    "Do the copies inflate accuracy?",
    "copies inflate the accuracy",
    assess,
    ("embedding_removable", "removable_by_both", "balanced_accuracy_before", "balanced_accuracy_after"),
    builds_on=("duplicates",),
    needs=(copies, pixel_cosines, embeddings),
    thresholds=Limits,
)
