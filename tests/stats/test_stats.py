import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon, pdist
from sklearn.metrics import roc_auc_score

from hilum.stats.auc import auc_and_error, auc_within, effective_size
from hilum.stats.balance import independence_weights, matched, overlap_weights
from hilum.stats.design import Design
from hilum.stats.manifold import embed, jensen_shannon_distances
from hilum.stats.probe import Detector, Probe, probe_auc
from hilum.stats.scorer import Scorer


def design_of(positive, groups=None, per_patient=False):
    rows = np.arange(len(positive))
    return Design.build(
        positive,
        np.ones(len(rows)),
        rows if groups is None else groups,
        rows.astype(np.uint64),
        0,
        per_patient=per_patient,
    )


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.floats(0.1, 3)), max_size=40))
def test_auc_is_scikit_learns_with_ties_and_weights(items):
    scores, positive, weights = map(np.array, zip((1, True, 1.0), (2, False, 1.0), *items, strict=True))
    assert auc_and_error(scores, positive, weights, np.arange(len(scores)))[0] == pytest.approx(
        roc_auc_score(positive, scores, sample_weight=weights)
    )


def test_repeating_a_patients_images_does_not_narrow_the_error():
    rng = np.random.default_rng(0)
    scores, positive = rng.normal(size=80), np.arange(80) % 2 == 0
    once, thrice = (
        auc_and_error(scores.repeat(n), positive.repeat(n), np.ones(80 * n), np.arange(80).repeat(n)) for n in (1, 3)
    )
    assert thrice == pytest.approx(once)


def test_a_score_that_only_knows_the_stratum_is_chance_within_it():
    strata, positive = np.repeat([0, 1], 10), np.array([True] * 8 + [False] * 10 + [True] * 2)
    assert auc_within(-strata, positive, np.ones(20), strata) == 0.5
    assert auc_within(strata, strata == 0, np.ones(20), strata) is None


def test_recognising_a_patient_is_no_skill_and_intervals_hold_chance():
    estimates = []
    for seed in range(60):
        rng, groups = np.random.default_rng(seed), np.arange(70).repeat(3)
        features = rng.normal(size=(70, 30))[groups] + rng.normal(0, 0.1, (210, 30))
        estimates.append(probe_auc({"x": Detector(features)}, design_of((rng.random(70) < 0.5)[groups], groups)))
    assert np.mean([estimate.auc for estimate in estimates]) == pytest.approx(0.5, abs=0.03)
    assert sum(estimate.low <= 0.5 <= estimate.high for estimate in estimates) >= 54
    assert sum(estimate.p_value < 0.05 for estimate in estimates) <= 6


def test_one_telling_feature_among_many_detectors_is_found_and_scores_new_rows_alike():
    rng = np.random.default_rng(0)
    positive = np.arange(500) % 2 == 0
    trace = rng.random(500) < np.where(positive, 0.8, 0.2)
    detectors = {name: Detector(rng.normal(size=(500, 200)), stumps=True) for name in "abc"}
    detectors["b"].features[:, 7] += 6 * trace
    design = design_of(positive)
    probe = Probe(detectors, design.targets(permuted=False), design.folds)
    assert design.auc(probe.scores[:, 0])[0] == pytest.approx(roc_auc_score(positive, trace), abs=0.04)
    scorer, features = Scorer.from_arrays(probe.scorer().as_arrays()), {n: d.features for n, d in detectors.items()}
    assert scorer.score(features, design.folds) == pytest.approx(probe.scores[:, 0], abs=1e-3)


def test_a_fold_is_scored_without_its_labels():
    rng = np.random.default_rng(0)
    design, detectors = (
        design_of(np.arange(100) % 2 == 0),
        {name: Detector(rng.normal(size=(100, 9)), (0.1, 1), stumps=True) for name in "ab"},
    )
    targets = design.targets(permuted=False)
    flipped = np.where((design.folds == 0)[:, None], -targets, targets)
    first, second = (Probe(detectors, labels, design.folds).scores[design.folds == 0] for labels in (targets, flipped))
    assert first == pytest.approx(second, abs=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_detector_that_is_silent_in_most_folds_does_no_harm():
    positive = np.arange(100) % 2 == 0
    signal = positive[:, None] + np.random.default_rng(0).normal(0, 0.2, (100, 1))
    assert probe_auc({"signal": Detector(signal), "rare": Detector(np.eye(100)[:, :1])}, design_of(positive)).auc > 0.98


def test_slices_are_scored_per_patient():
    groups, scores = np.array([0] * 50 + [1, 2, 3]), np.array([0.0] * 25 + [1.0] * 25 + [9, 2, 3])
    assert design_of(groups < 2, groups, per_patient=True).auc(scores)[0] == pytest.approx(0.5)


def test_a_perfect_score_still_has_an_interval():
    positive = np.arange(30) % 2 == 0
    estimate = probe_auc({"x": Detector(positive[:, None] + np.linspace(0, 0.1, 30)[:, None])}, design_of(positive))
    assert estimate.auc == pytest.approx(1)
    assert estimate.low < 0.95


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1, max_size=80))
def test_overlap_weights_balance_every_stratum(items):
    strata, classes = np.array(items).T
    weights = overlap_weights(strata, classes, np.ones(len(items)))
    for stratum in set(strata):
        totals = [weights[(strata == stratum) & (classes == label)].sum() for label in set(classes)]
        assert totals == pytest.approx([totals[0]] * len(totals))
        assert (totals[0] > 0) == (set(classes[strata == stratum]) == set(classes))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1, max_size=80))
def test_the_remedies_give_every_stratum_the_shares_of_the_whole(items):
    strata, classes = np.array(items).T
    shares = np.array([np.mean(classes == label) for label in set(classes)])
    weights = independence_weights(strata, classes, np.ones(len(items)))
    kept = matched(strata, classes, np.arange(len(items)))
    for stratum in set(strata):
        cells = [(strata == stratum) & (classes == label) for label in set(classes)]
        totals, sizes = (np.array([each[cell].sum() for cell in cells]) for each in (weights, kept))
        assert totals == pytest.approx(shares * totals.sum())
        assert np.abs(sizes - shares * sizes.sum()).max() <= 1.5
        assert (totals.sum() > 0) == (sizes.sum() > 0) == all(cell.any() for cell in cells)


def test_a_rare_class_costs_the_other_few_images():
    rng = np.random.default_rng(0)
    is_case = rng.random(2000) < 0.03
    is_old = rng.random(2000) < np.where(is_case, 0.6, 0.4)
    assert effective_size(independence_weights(is_old, is_case, np.ones(2000))) > 1600
    assert matched(is_old, is_case, np.arange(2000)).sum() > 1000


def test_the_manifold_keeps_jensen_shannon_distances():
    shares = np.random.default_rng(0).dirichlet(np.ones(8), 3)
    assert pdist(embed(jensen_shannon_distances(shares))) == pytest.approx(
        pdist(shares, lambda a, b: jensenshannon(a, b, 2)), abs=1e-4
    )
