"""Silva's study of duplicates: do embeddings and pixels agree, and what does removal do to accuracy?"""

import numpy as np
import polars as pl

from hilum.checks.context import Context
from hilum.checks.contract import Check
from hilum.checks.needs import Plan, need
from hilum.checks.shared.copies import MOST_FOR_ALL_PAIRS, copies, is_removable, pixel_cosines, similarity_chart
from hilum.checks.shared.samples import backbone
from hilum.classifier.measures import ViewFeatures
from hilum.domain.arrays import Array
from hilum.domain.evidence import Charts, Grid
from hilum.domain.policy import Share, Thresholds
from hilum.domain.report import Finding
from hilum.domain.values import Table
from hilum.domain.wording import count, percent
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


class Limits(Thresholds):
    accuracy_drop_warn: Share = 0.03


@need(backbone, seconds=lambda images, _: 0.004 * images if images <= MOST_FOR_ALL_PAIRS else 0)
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
    histogram = np.histogram(np.concatenate([cosines(rows).max(1) for rows in blocks]).clip(max=1), EDGES)[0]
    threshold, groups = valley_threshold(histogram), everyone
    for rows in blocks:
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


def _add_accuracy(finding: Finding, context: Context, rows: pl.DataFrame, features: Array) -> None:
    kept = rows.filter("keep").drop_nulls("label")["label"].value_counts().filter(pl.col("count") >= _MIN_PER_CLASS)
    names = sorted(kept.sort("count", "label", descending=True)["label"].head(_MOST_CLASSES))
    if len(names) < 2 or context.catalogue.labelling.multi_label or rows["keep"].all():
        return
    labels = rows["label"].fill_null("").to_numpy().astype(str)
    ranks = seeded_ranks(
        rows.select(pl.format("{}/{}", "image_id", pl.int_range(pl.len()).over("image_id"))).to_series(),
        context.options.seed,
    )
    everyone = np.isin(labels, names)
    before, after = (
        _accuracies(features[chosen], labels[chosen], ranks[chosen])
        for chosen in (everyone, everyone & rows["keep"].to_numpy())
    )
    finding.metrics |= {
        "balanced_accuracy_before": float(before.mean()),
        "balanced_accuracy_after": float(after.mean()),
    }
    finding.summary += (
        f" Removing the copies takes a probe's balanced accuracy from {before.mean():.3f} to {after.mean():.3f}."
    )
    noise = np.hypot(before.mean(1).std(ddof=1), after.mean(1).std(ddof=1)) / np.sqrt(FOLDS)
    if before.mean() - after.mean() > max(context.thresholds(Limits).accuracy_drop_warn, 3 * noise):
        finding.status = "warn"
        finding.advice.append("Distrust any accuracy that was measured with the copies in.")
    spreads = [
        [f"{mean:.3f} ± {spread:.3f}" for mean, spread in zip(table.mean(0), table.std(0), strict=True)]
        for table in (before, after)
    ]
    finding.evidence.append(
        Grid(
            title="Accuracy in each class, with and without the copies",
            caption="A linear probe on five folds that ignore copies; mean and standard deviation.",
            columns=["Class", "With copies", "Without"],
            rows=[list(row) for row in zip(names, *spreads, strict=True)],
        )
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
    finding = Finding(
        status="pass",
        summary=f"Embeddings would remove {count(sizes[1], 'image')} and pixels {sizes[0]:,}; they agree on "
        f"{sizes[2]:,}.",
        metrics={"embedding_removable": sizes[1], "embedding_threshold": threshold, "removable_by_both": sizes[2]},
        notes=[
            "The embedding is the pooled third stage of an ImageNet ResNet-18 at 64 px. Silva trains that network on "
            "the dataset itself."
        ],
        evidence=[
            Grid(
                title="What each method would remove",
                columns=["Method", "Images", "Share", "Verified as copies"],
                rows=[
                    [name, size, percent(size / rows.height), true]
                    for name, size, true in zip(methods, sizes, confirmed, strict=True)
                ],
            )
        ],
    )
    _add_accuracy(finding, context, rows, features)
    finding.evidence.append(
        Charts(title="Embedding cosine", charts=[similarity_chart("", histogram.tolist(), threshold)])
    )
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
