import flowio
import numpy as np
import pytest

import ammd
from ammd.simulate import MARKERS, simulate_marrow, write_marrow


def study(folder, rng, *, dead=0.0, keywords=lambda case, number: {}, **options):
    """Six cases and six controls. A share `dead` of the cases' cells takes up every stain."""
    rows = ["file,group,day"]
    for number in range(12):
        case = number < 6
        cells = np.column_stack([simulate_marrow(500, blasts=0.2 * case, rng=rng), rng.normal(50, 60, 500)])
        count = int(500 * dead * case)
        cells[:count] = rng.lognormal(9, 0.3, (count, 10))
        with (folder / f"{number}.fcs").open("wb") as file:
            detectors = [f"FL{k}-A" for k in range(10)]
            flowio.create_fcs(file, cells.ravel(), detectors, [*MARKERS, "Live/Dead"], keywords(case, number))
        rows.append(f"{number}.fcs,{'case' if case else 'control'},{number % 2}")
    (folder / "samples.csv").write_text("\n".join(rows))
    return ammd.compare(folder / "samples.csv", group="group", n_references=32, rng=0, **options)


@pytest.mark.parametrize(
    ("keyword", "values", "named"),
    [
        ("date", ("02-MAR-2020", "09-JUN-2021"), "acquisition date"),
        ("cyt", ("Canto", "Fortessa"), "instrument"),
        ("p2v", ("450", "520"), "voltage of CD34"),
    ],
)
def test_a_setting_that_follows_the_group_is_in_the_headline(tmp_path, rng, keyword, values, named):
    analysis = study(tmp_path, rng, keywords=lambda case, _: {keyword: values[case]})
    assert "may be technical" in analysis.answer.headline
    assert named in analysis.flags[0]


def test_a_clean_study_with_balanced_dates_raises_no_flag(tmp_path, rng):
    analysis = study(tmp_path, rng, keywords=lambda _, number: {"date": f"0{1 + number % 2}-MAR-2020"})
    assert analysis.answer.verdict == "found"
    assert analysis.flags == []


def test_a_region_of_dead_cells_is_flagged_and_the_blasts_are_not(tmp_path, rng):
    analysis = study(tmp_path, rng, dead=0.15)
    profiles = analysis.study.region_profiles
    assert set(analysis.suspect_regions) == set(profiles.index[profiles.min(axis=1) > 2]) != set()
    assert "high in Live/Dead" in " ".join(analysis.flags)
    assert "artefact" in str(analysis.answer)


def test_a_filter_removes_the_dead_cells_and_the_share_kept_is_reported(tmp_path, rng):
    analysis = study(tmp_path, rng, dead=0.15, keep=["Live/Dead < 1000"])
    assert analysis.suspect_regions == {}
    assert list(analysis.samples["share_kept"]) == [0.85] * 6 + [1] * 6


def test_saturation_in_every_file_is_one_flag(tmp_path, rng):
    for number in range(6):
        cells = simulate_marrow(200, rng=rng)
        cells[: 10 * (number + 1), 0] = 262_143
        write_marrow(tmp_path / f"{number}.fcs", cells)
    analysis = ammd.compare(tmp_path, n_references=16, rng=0)
    assert analysis.flags == [
        "Events are at the top of the range in 6 files: at worst 30% of them, in CD45 of 5.fcs."
    ]
    assert "5% in CD45" in analysis.samples.at["0", "warnings"]
