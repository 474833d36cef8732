"""The policy's thresholds for a model's performance."""

from hilum.domain.policy import Auc, Share, Thresholds


class Limits(Thresholds):
    model_auc_fail: Auc = 0.65
    model_auc_warn: Auc = 0.7
    subgroup_gap_warn: Share = 0.1
