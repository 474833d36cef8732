"""An ensemble for COVID-CT, chosen by cross-validation: python benchmarks/ensemble.py SHARED WORK [train]

The procedure was fixed before any of it was run:

1. The patients of the published training and validation splits are dealt into four folds.
2. Each backbone is trained four times at 224 px, by the default recipe with the rate below, and chooses its epoch on
   the fold that it leaves out.
3. Of all sets of backbones, that with the best AUC of its mean out-of-fold probability wins; of equals the largest.
4. The ensemble is the mean of those backbones' four models each. It alone is run on the test split.
"""

import sys
from itertools import combinations
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

import hilum

RATES = {"resnet18": 3e-3, "densenet121": 1e-3, "efficientnet_b0": 1e-3, "convnext_atto": 3e-4}
FOLDS = 4


def fold_tables(dataset, work):
    """Each lacks the test split, so an audit with it judges a model on the fold that is left out."""
    rows = pl.read_csv(dataset / "labels.csv").filter(pl.col("split") != "test")
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(rows, rows["label"], rows["patient"])
    tables = []
    for fold, (_, left_out) in enumerate(folds):
        split = pl.when(pl.int_range(pl.len()).is_in(left_out.tolist())).then(pl.lit("val")).otherwise(pl.lit("train"))
        tables.append(work / f"fold-{fold}.csv")
        rows.with_columns(split=split).write_csv(tables[-1])
    return tables


def scores(dataset, table, models, out):
    hilum.audit(dataset, labels=table, model=models, checks="performance", out=out)
    return pl.read_csv(out / "predictions.csv").filter(part="held out")


def auc_of_mean(rows):
    means = rows.group_by("path").agg(pl.col("truth").first(), pl.col("score").mean())
    return roc_auc_score(means["truth"], means["score"])


def main(shared, work, *words):
    dataset, work = Path(shared) / "data/covid-ct", Path(work)
    work.mkdir(parents=True, exist_ok=True)
    tables = fold_tables(dataset, work)
    models = {arch: [work / f"{arch}-{fold}" for fold in range(FOLDS)] for arch in RATES}
    for arch, rate in RATES.items():
        for fold, model in enumerate(models[arch]):
            if not (model / "model.json").exists():
                hilum.train(dataset, labels=tables[fold], arch=arch, size=224, learning_rate=rate, seed=fold, out=model)
    if "train" in words:
        return

    out_of_fold = {
        arch: pl.concat(scores(dataset, *pair, work / "audit") for pair in zip(tables, models[arch], strict=True))
        for arch in RATES
    }
    sets = [archs for size in range(len(RATES), 0, -1) for archs in combinations(RATES, size)]
    aucs = {archs: auc_of_mean(pl.concat(out_of_fold[arch] for arch in archs)) for archs in sets}
    for archs, auc in aucs.items():
        print(f"{auc:.3f} out of fold: {', '.join(archs)}")
    chosen = max(aucs, key=aucs.get)

    members = [model for arch in chosen for model in models[arch]]
    tested = scores(dataset, dataset / "labels.csv", members, work / "audit")
    means = tested.group_by("path").agg(pl.col("score").mean())
    finding = hilum.audit(dataset, predictions=means, checks="performance").checks["performance"]
    print(f"Chosen: {', '.join(chosen)}. Test AUC {finding.metrics['auc']:.3f}. {finding.summary}")


if __name__ == "__main__":
    main(*sys.argv[1:])
