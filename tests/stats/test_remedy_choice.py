"""The cost of a cause and the choice of a remedy, on features whose disease and trace are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from hilum.checks.confounders.rest import judge_rest
from hilum.checks.confounders.sources import stand_apart
from hilum.stats.against import Against
from hilum.stats.auc import Change
from hilum.stats.balance import independence_weights
from hilum.stats.classifier import Classifier, classifier_inputs
from hilum.stats.design import Design
from hilum.stats.remedy_choice import Effect, choose_remedy


def world(seed, size=500, disease=1.5, confounding=0.8):
    """A design, each row's scanner, and features."""
    rng = np.random.default_rng(seed)
    positive = np.arange(size) % 2 == 1
    scanner = rng.random(size) < np.where(positive, confounding, 1 - confounding)
    features = rng.normal(size=(size, 12))
    features[:, 0] += disease * positive
    features[:, 1] += 6 * scanner
    ranks = rng.integers(2**62, size=size).astype(np.uint64)
    return Design.build(positive, np.ones(size), np.arange(size), ranks, 0, per_patient=False), scanner, features


def balanced(design, levels):
    return design.weighted(independence_weights(levels, design.positive, design.weights))


@pytest.mark.parametrize("columns", [12, 90])
def test_the_classifier_is_a_weighted_ridge_regression_out_of_fold(columns):
    design, scanner, _ = world(0, size=60)
    design = balanced(design, scanner)
    features = np.random.default_rng(0).normal(size=(60, columns)).clip(-3, 3)
    scaled = np.c_[(features - features.mean(0)) / features.std(0) / columns**0.5, np.ones(60)]
    training = design.folds != 2
    ridge = Ridge(0.3, fit_intercept=False).fit(
        scaled[training], design.positive[training] - 0.5, design.weights[training]
    )
    scores = Classifier(classifier_inputs(features), design).scores
    assert scores[~training] == pytest.approx(ridge.predict(scaled[~training]), abs=1e-3)


def test_the_scores_that_choose_for_a_fold_owe_it_nothing():
    design, _, features = world(0, size=100)
    inputs = classifier_inputs(features)
    changed = inputs.copy()
    changed[design.folds == 3] *= -1
    before, after = (Classifier(each, design).inner_scores() for each in (inputs, changed))
    assert before[3] == pytest.approx(after[3], abs=1e-5)
    assert before[0] != pytest.approx(after[0], abs=1e-2)


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000))
def test_the_figure_against_a_cause_is_the_auc_of_the_images_that_go_against_it(seed):
    design, scanner, features = world(seed)
    goes_against = design.positive != scanner
    expected = roc_auc_score(design.positive[goes_against], features[goes_against, 0])
    assert Against.of(scanner, design, 10).design.auc(features[:, 0])[0] == pytest.approx(expected)


def test_a_mark_that_only_cases_have_is_judged_on_the_cases_without_it():
    design, scanner, _ = world(0)
    marked = scanner & design.positive
    against = Against.of(marked, design, 10)
    assert (against.has_cases, against.has_controls) == (True, False)
    assert ((against.design.weights > 0) == ~marked).all()
    assert Against.of(design.positive, design, 10) is None


def test_the_reported_cost_and_gain_are_what_new_images_show():
    design, scanner, features = world(1, size=2000)
    inputs, against = classifier_inputs(features), Against.of(scanner, design, 10)
    classifiers = [Classifier(inputs, each) for each in (design, balanced(design, scanner))]
    number, effect = choose_remedy(design, against, classifiers)
    new, new_scanner, new_features = world(2, size=20_000)
    hard = new.positive != new_scanner
    shown = []
    for weights in (design.weights, balanced(design, scanner).weights):
        scores = Ridge().fit(features, design.positive, weights).predict(new_features[hard])
        shown.append(roc_auc_score(new.positive[hard], scores))
    assert (number, effect.objection) == (1, None)
    assert effect.against.low < shown[1] < effect.against.high
    assert effect.gain.value == pytest.approx(shown[1] - shown[0], abs=0.05)


def test_the_best_of_many_useless_remedies_is_not_recommended():
    recommended = 0
    for seed in range(20):
        design, scanner, features = world(seed, size=200)
        rng, inputs = np.random.default_rng(seed), classifier_inputs(np.delete(features, 1, axis=1))
        designs = [design, *(design.weighted(rng.random(200) < 0.4) for _ in range(8))]
        _, effect = choose_remedy(design, Against.of(scanner, design, 10), [Classifier(inputs, d) for d in designs])
        recommended += effect.objection is None
    assert recommended == 0


@pytest.mark.parametrize(
    ("gain", "error", "usual", "objection"),
    [
        (0.2, 0.02, -0.05, None),
        (0.2, 0.15, 0, "chance"),
        (0.03, 0.001, 0, "too little"),
        (0.1, 0.01, -0.11, "costs more"),
    ],
)
def test_a_remedy_must_gain_more_than_chance_and_more_than_it_costs(gain, error, usual, objection):
    found = Effect(None, None, Change(gain, error), Change(usual, 0.01)).objection
    assert found is None if objection is None else objection in found


def test_the_error_of_a_change_covers_its_spread_between_samples():
    changes = [
        design.change(features[:, 0], features[:, 0] + features[:, 2]) for design, _, features in map(world, range(40))
    ]
    spread = np.std([change.value for change in changes])
    assert spread < np.mean([change.error for change in changes]) < 2 * spread


@pytest.mark.parametrize("seed", range(5))
def test_sources_stand_apart_only_if_each_class_has_a_gap(seed):
    design, scanner, features = world(seed)
    assert stand_apart(features[:, 1], scanner, design)
    shading = features[:, 0]
    assert not stand_apart(shading, shading > np.median(shading), design)


def test_the_rest_looks_like_the_patient_only_if_build_is_what_the_probe_reads():
    design, _, features = world(0)
    build = features[:, 0]
    assert judge_rest(design, build + features[:, 2], build) == "patient"
    # Build tells the classes apart here too, but the probe reads the scanner.
    assert judge_rest(design, features[:, 1], build) == "acquisition"
    assert judge_rest(design, features[:, 2], build) == "unclear"
