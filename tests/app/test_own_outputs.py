"""An audit's files may lie in the dataset, and a dataset's files may have their names."""

import pytest

import hilum

from builders import put

FILMS = {f"images/{number}.png": number for number in range(4)} | {"images/copy.png": 0}
TABLE = "path,label\n" + "".join(f"{path},{['normal', 'sick'][seed % 2]}\n" for path, seed in FILMS.items())


@pytest.mark.parametrize("anonymous", [False, True])
def test_an_audit_inside_the_dataset_is_not_taken_for_its_labels(tmp_path, anonymous):
    put(tmp_path, FILMS | {"train.csv": TABLE})
    for _ in range(2):
        report = hilum.audit(tmp_path, out=tmp_path / "audit", checks="duplicates", anonymous=anonymous)
        assert (report.dataset.classes, report.checks["files"].status) == ({"normal": 3, "sick": 2}, "pass")


def test_a_table_called_flags_is_read_and_never_replaced(tmp_path):
    put(tmp_path, FILMS | {"flags.csv": TABLE})
    assert hilum.audit(tmp_path, checks="files").dataset.classes == {"normal": 3, "sick": 2}
    with pytest.raises(hilum.InputError, match="no audit wrote"):
        hilum.audit(tmp_path, out=tmp_path, checks="files")
    assert (tmp_path / "flags.csv").read_text() == TABLE


def test_a_reports_policy_can_be_given_to_the_next_audit(tmp_path):
    put(tmp_path, FILMS)
    first = hilum.audit(tmp_path, checks="duplicates", policy={"removable_fail": 0.1})
    again = hilum.audit(tmp_path, checks="duplicates", policy=first.policy)
    assert (again.verdict, again.policy) == ("fail", first.policy)
