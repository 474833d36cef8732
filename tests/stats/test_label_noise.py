import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilum.stats.label_noise import Doubt, WeightedProbe


def scores_of(seed, *, size=4000, cases=0.5, gap=1.0, shortcut=0.0, spread=0.25):
    """Scores, true answers and surroundings. A shortcut goes with 80% of cases, and moves the score."""
    rng = np.random.default_rng(seed)
    positive = rng.random(size) < cases
    marked = rng.random(size) < np.where(positive, 0.8, 0.2)
    scores = gap * (positive - 0.5) + shortcut * (marked - 0.5) + rng.normal(0, spread, size)
    return scores, positive, (marked + rng.normal(0, 0.05, size))[:, None]


def test_flipped_labels_are_named_and_few_others():
    scores, truth, surroundings = scores_of(0)
    flipped = np.arange(len(truth)) % 20 == 0
    labelled = (scores, truth ^ flipped, surroundings)
    named = Doubt(*labelled).is_suspect(*labelled)
    assert named[flipped].mean() > 0.8
    assert named[~flipped].mean() < 0.005


@pytest.mark.parametrize("strict", [True, False])
def test_going_against_a_shortcut_earns_no_doubt(strict):
    scores, positive, surroundings = labelled = scores_of(1, gap=0.7, shortcut=0.5)
    against = (surroundings[:, 0] > 0.5) != positive
    top = np.argsort(-Doubt(*labelled).log_odds(*labelled, strict=strict))[:400]
    plain_top = np.argsort(np.where(positive, scores, -scores))[:400]
    assert against[plain_top].mean() > 0.7
    assert against[top].mean() == pytest.approx(against.mean(), abs=0.06)


def test_scores_that_only_follow_a_shortcut_name_nobody():
    labelled = scores_of(2, gap=0, shortcut=1, spread=0.1)
    assert not Doubt(*labelled).is_suspect(*labelled).any()


def test_a_rare_class_is_not_doubted_for_being_rare():
    _, positive, _ = labelled = scores_of(3, cases=0.02, gap=0.6)
    named = Doubt(*labelled).is_suspect(*labelled)
    assert named[positive].mean() < 0.04
    assert named[~positive].mean() < 0.001


@given(st.integers(0, 99), st.floats(0, 0.5))
def test_which_class_is_called_positive_does_not_matter(seed, spread):
    scores, positive, surroundings = scores_of(seed, size=60, spread=spread)
    one, other = (scores, positive, surroundings), (-scores, ~positive, -surroundings)
    log_odds = Doubt(*one).log_odds(*one)
    assert np.isfinite(log_odds).all()
    assert Doubt(*other).log_odds(*other) == pytest.approx(log_odds, rel=1e-3, abs=1e-3)


def test_the_labels_of_a_fold_do_not_move_its_own_scores():
    rng = np.random.default_rng(4)
    features = {"noise": rng.normal(size=(100, 300))}
    folds = np.arange(100) % 5
    positive = np.arange(100) % 2 == 0
    before, after = (
        WeightedProbe(features, labels, np.ones(100), folds).scorer().score(features, folds)
        for labels in (positive, positive ^ (folds == 0))
    )
    assert after[folds == 0] == pytest.approx(before[folds == 0], abs=1e-4)
    assert np.abs(after - before)[folds != 0].max() > 0.05
