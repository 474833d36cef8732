"""The rules for a series' gaps and ends, and the sample of it that the probes see."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_builders import drawn_scan, measured_stack, series

from hilum.checks.content.series_gaps import Gap, find_gaps, is_continuous
from hilum.checks.content.series_judgement import best_reconstruction, judge_stack
from hilum.checks.shared import cohort
from hilum.checks.shared.cohort import SERIES_SAMPLE, sample_long_series
from hilum.classifier.measures import OutsideLungs
from hilum.ingestion.duplicates.pairs import acquired_apart

from builders import audit, put

Z = np.arange(0, 400, 2.5)
AREA = np.interp(Z, [100, 150, 250, 340], [0, 1, 0.9, 0])
"""Lungs from 100 to 340 mm."""


def gaps_of(z, numbers=None):
    return find_gaps(np.array(z, float), np.full(len(z), np.nan) if numbers is None else np.array(numbers, float))


def details(judgement):
    return [fault.detail for fault in judgement.faults]


@given(st.sampled_from([0.625, 1.25, 3, 10]), st.integers(1, 40), st.integers(1, 9), st.booleans())
def test_a_gap_is_found_and_counted(step, start, size, numbered):
    kept = np.delete(np.arange(52), range(start, start + size))
    assert gaps_of((kept * step).round(2), kept if numbered else None) == [Gap(start - 1, size)]


DESIGNS = {
    "thin, then thick": [1] * 20 + [3] + [5] * 20,
    "thick at both ends": [10] * 6 + [2] * 30 + [10] * 6,
    "rounded": [0.6, 0.6, 0.7, 0.6] * 10,
    "in clusters": [1, 1, 1, 1, 10] * 8,
    "in two blocks": [2] * 20 + [5] + [2] * 20,
}


@pytest.mark.parametrize("design", DESIGNS)
def test_spacing_that_changes_by_design_is_no_gap(design):
    z = np.cumsum([0, *DESIGNS[design]])
    assert is_continuous(z)
    assert gaps_of(z, range(len(z))) == []


@given(st.sampled_from([0.5, 1, 1.3, 2]), st.integers(1, 30), st.booleans())
def test_two_acquisitions_that_overlap_in_one_series_have_only_their_true_gap(offset, overlap, numbered_on):
    first, second = np.delete(np.arange(40), 4), np.arange(40)
    z = np.concatenate([5 * first, 5 * (second + 40 - overlap) + offset])
    numbers = np.concatenate([first, second + 40 * numbered_on])
    assert gaps_of(np.sort(z), numbers[np.argsort(z)]) == [Gap(3, 1)]


def test_numbers_show_a_stretch_that_lacks_every_other_slice():
    kept = np.delete(np.arange(60), range(20, 40, 2))
    assert sum(gap.missing for gap in gaps_of(2 * kept, kept)) == 10


@pytest.mark.parametrize("chosen", [[70], [50, 61, 72, 83], range(70, 85), [41, 43, 49, 62, 65, 80, 87, 99, 103, 120]])
def test_chosen_slices_are_no_fault(chosen):
    judged = judge_stack(measured_stack(Z[chosen], AREA[chosen]))
    assert (judged.is_scan, judged.faults, judged.beyond_lungs.height) == (False, [], 0)


def test_a_chosen_slice_without_lung_is_for_review():
    judged = judge_stack(measured_stack([0], [0]))
    assert (judged.no_chest, details(judged)) == (None, ["no lung was found in this slice"])


def test_a_gap_in_the_abdomen_is_no_fault():
    kept = (Z < 20) | (Z > 40)
    assert judge_stack(measured_stack(Z[kept], AREA[kept])).faults == []


def test_the_margin_is_small_and_gas_in_the_bowel_is_no_lung():
    beyond = judge_stack(measured_stack(Z, AREA + 0.1 * (Z < 20))).beyond_lungs["z"]
    assert list(beyond) == [z for z in Z if z < 92 or z > 348]


@pytest.mark.parametrize("airless", [(0, 190), (200, 260), (280, 400)])
def test_airless_lung_is_kept(airless):
    judged = judge_stack(measured_stack(Z, np.where((airless[0] < Z) & (airless[1] > Z), 0, AREA)))
    assert not judged.beyond_lungs["z"].is_between(100, 340).any()
    assert (judged.no_chest, judged.faults) == (None, [])


def test_a_cut_off_end_is_named_only_if_the_file_says_which_way_is_up():
    assert details(judge_stack(measured_stack(Z[60:], AREA[60:]))) == [
        "the lungs are cut off at the bottom of the scan"
    ]
    unknown = measured_stack(Z[60:], AREA[60:], z_is_up=pl.Series([None] * 100, dtype=pl.Float64))
    assert details(judge_stack(unknown)) == ["the lungs are cut off at one end of the scan"]


def test_lung_bases_and_sinuses_are_no_chest():
    assert "abdomen" in judge_stack(measured_stack(Z[:60], AREA[:60])).no_chest
    sinus = 1.0 * ((Z > 50) & (Z < 80))
    assert judge_stack(measured_stack(Z[:70], sinus[:70], share=0.04 * sinus[:70])).no_chest


@given(st.permutations(range(3)))
def test_a_whole_reconstruction_is_kept_before_a_thinner_one_with_a_gap(order):
    holed = np.delete(np.arange(len(Z)), 80)
    rivals = [
        measured_stack(Z, AREA, thickness=2.5),
        measured_stack(Z[::2], AREA[::2], thickness=5.0),
        measured_stack(Z[holed], AREA[holed], thickness=1.0),
    ]
    assert best_reconstruction([judge_stack(rivals[at]) for at in order]).thickness == 2.5


@pytest.mark.parametrize(
    ("change", "apart"),
    [
        ({"seconds": 101.0}, False),
        ({"seconds": 130.0}, True),
        ({"acquisition": 3.0}, True),
        ({"contrast": 1.0}, True),
        ({"seconds": None, "acquisition": None}, False),
        ({"seconds": 130.0, "study": "renamed"}, False),
    ],
)
def test_headers_tell_two_scans_apart_only_within_a_study(change, apart):
    header = {"study": "a", "seconds": 100.0, "acquisition": 2.0, "contrast": 0.0}
    both = pl.DataFrame([header, header | change])
    assert acquired_apart(both[0], both[1]).item() is apart


def slices(heights, **columns):
    usual = {"dataset": "set", "patient": "1", "series": "a", "label": "sick", "keep": True, "weight": 1.0, "frame": 0}
    return pl.DataFrame(usual | {"geometry": [json.dumps({"z": float(z)}) for z in heights]} | columns).with_row_index(
        "row"
    )


@given(st.integers(SERIES_SAMPLE + 1, 600), st.integers(0, 9))
def test_the_sample_of_a_series_is_bounded_and_even_in_any_order(size, seed):
    shuffled = np.random.default_rng(seed).permutation(size)
    chosen = np.sort(shuffled[sample_long_series(slices(shuffled))["row"]])
    assert len(chosen) == SERIES_SAMPLE
    assert np.diff([-1, *chosen, size]).max() <= size // SERIES_SAMPLE + 1
    assert list(chosen) == list(sample_long_series(slices(range(size)))["row"])


def test_a_rare_label_keeps_its_slices_and_images_without_a_series_are_all_used():
    sample = sample_long_series(slices(range(500), label=["nodule"] * 5 + ["clear"] * 495))
    assert dict(sample["label"].value_counts().rows()) == {"nodule": 5, "clear": SERIES_SAMPLE}
    loose = slices(range(500), series=pl.Series([None] * 500, dtype=pl.String))
    assert sample_long_series(loose).equals(loose)


def test_the_probes_see_only_the_sample_and_the_other_slices_keep_a_source(tmp_path, store, weights, monkeypatch):
    monkeypatch.setattr(cohort, "SERIES_SAMPLE", 1)
    seen, compute = [], OutsideLungs.compute

    def counting(self, batch):
        seen.append(0 if self.equalised else batch.rows.height)
        return compute(self, batch)

    monkeypatch.setattr(OutsideLungs, "compute", counting)
    pictures = np.concatenate([drawn_scan(seed)[9:18] for seed in range(5)])[:44].reshape(22, 2, 256, 256)
    for patient, scan in enumerate(pictures):
        scan[:, :24, :24] = 255 * (patient % 2)
        put(tmp_path, series(f"{('normal', 'covid')[patient % 2]}/{patient}", scan, PatientID=f"P{patient}"))
    _, rows = audit(tmp_path, checks="confounders")
    assert sum(seen) == 22
    assert sum(bool(row["shortcut_score"]) for row in rows.values()) == 22
    assert all(row["apparent_source"] for row in rows.values())
