"""Runs one check on a few rows, with no image and no audit."""

import polars as pl

from hilum.checks.context import Context
from hilum.checks.needs import Audit, Need, in_order
from hilum.domain.catalogue import SCHEMA, USABLE, Catalogue, Labelling
from hilum.domain.specs import AuditSpec
from hilum.engine.opening import store_of
from hilum.engine.settings import load_settings
from hilum.engine.workspace import Workspace

USUAL = {
    "dataset": "set", "source": "set", "status": "usable", "unlisted": False, "conflict": False, "keep": True,
    "is_best_copy": True, "label_conflict": False, "searched_elsewhere": False, "suggested_split": "train",
}  # fmt: skip


def answer_of(check, rows, **options):
    """Each row gives only the columns that matter. The check's needs count as having found nothing."""
    filled = [USUAL | {"row": n, "path": f"{n}.png", "may_be_patient": n} | row for n, row in enumerate(rows)]
    table, workspace = pl.DataFrame(filled, SCHEMA), Workspace(store_of(load_settings()))
    catalogue = Catalogue(
        table=workspace.put_table(table),
        usable=table.filter(USABLE).height,
        names=("set",),
        modality="cxr",
        labelling=Labelling(),
        attributes=(),
        withheld=(),
    )
    prepared = {each.name: None for each in in_order(check.needs, lambda _: True) if isinstance(each, Need)}
    return check.run(Context(workspace, Audit(options=AuditSpec(**options), catalogue=catalogue, prepared=prepared)))
