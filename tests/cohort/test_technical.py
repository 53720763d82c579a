"""Aligning batches, failed and swapped stains, and facts that follow the group."""

import pickle

import numpy as np
import pandas as pd
import pytest

from ammd import InputError, compare_groups
from ammd.cohort.embedding.histograms import MarkerHistograms
from ammd.cohort.technical.alignment import Alignment
from ammd.cohort.technical.stains import find_marker_faults
from ammd.data.clouds import as_clouds
from ammd.simulate import COFACTOR, MARKERS, simulate_marrow

QUICK = {"n_references": 16, "n_permutations": 199, "rng": 0}


def two_peaks(rng, positive, gain=1.0, offset=0.0, n_samples=4):
    return list((rng.normal(4 * (rng.random((n_samples, 1000, 1)) < positive), 0.5)) * gain + offset)


def marrow(rng, count=10):
    return [np.arcsinh(simulate_marrow(500, rng=rng) / COFACTOR) for _ in range(count)]


def test_histograms_are_numpys(rng):
    cells, edges = rng.normal(size=(2, 500, 3)), np.linspace([-1, -2, -3], [1, 2, 3], 9, axis=1)
    expected = [[np.histogram(own[:, j], edges[j])[0] for j in range(3)] for own in cells]
    np.testing.assert_array_equal(MarkerHistograms.of(cells, edges).counts, expected)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.85, 0.15)])
def test_peaks_are_aligned_whatever_the_populations_sizes(rng, shares):
    maps = Alignment.fit({"a": two_peaks(rng, shares[0]), "b": two_peaks(rng, shares[1], 0.7, 1.0)})
    peaks = np.array([[0, 4], [1, 3.8]]) * maps.scales + maps.shifts
    np.testing.assert_allclose(peaks[0], peaks[1], atol=0.15)
    np.testing.assert_allclose(peaks.mean(axis=0), [0.5, 3.9], atol=0.2)


def test_a_marker_that_the_batches_share_is_left_alone(rng):
    maps = Alignment.fit({"a": two_peaks(rng, 0.5), "b": two_peaks(rng, 0.5)})
    assert (maps.scales == 1).all()
    assert not maps.shifts.any()


def test_zeros_stay_zeros(rng):
    batches = {
        name: [np.maximum(own, 0) for own in two_peaks(rng, 0.3, gain)]
        for name, gain in [("a", 1), ("b", 0.7)]
    }
    maps = Alignment.fit(batches)
    assert not maps.shifts.any()
    assert maps.scales[0, 0] / maps.scales[1, 0] == pytest.approx(0.7, abs=0.03)


def test_new_samples_are_aligned_as_a_batch_or_by_the_nearest_known_one(rng):
    fitted = Alignment.fit({"a": two_peaks(rng, 0.5), "b": two_peaks(rng, 0.5, offset=1.5)})
    maps = Alignment.from_arrays(fitted.to_arrays())

    def valley(cloud):
        return pickle.loads(pickle.dumps(cloud)).to_array().mean()

    new = as_clouds(two_peaks(rng, 0.5, 0.8, -1))
    np.testing.assert_allclose([valley(cloud) for cloud in maps.align(new, "c")], 2.75, atol=0.25)
    known = as_clouds([*two_peaks(rng, 0.5, n_samples=1), *two_peaks(rng, 0.5, offset=1.5, n_samples=1)])
    np.testing.assert_allclose([valley(cloud) for cloud in maps.align(known)], 2.75, atol=0.25)
    with pytest.raises(InputError, match="'c' is new"):
        maps.align(new[:1], "c")


def test_a_study_aligns_its_batches_and_keeps_the_groups_difference(simulate, rng):
    cohort = simulate.batched(rng, simulate.effect(growth=4))
    study, plain = compare_groups(**cohort, **QUICK), compare_groups(**cohort, align=False, **QUICK)
    assert study.pvalue <= 0.01
    assert plain.alignment is None
    assert study.alignment.table["overlap_after"].min() > 0.8 > study.alignment.table["overlap_before"].min()
    apart = cohort["batches"][:, None] != cohort["batches"]
    ratios = [own.distances[apart].mean() / own.distances[~apart].mean() for own in (study, plain)]
    assert ratios[0] < 1.3 < ratios[1]


def test_reference_samples_align_without_taking_out_the_biology(rng):
    groups = np.array(["a", "a", "a", "b", "a", "b", "b", "b", None, None])
    batches, is_reference = np.array([0] * 4 + [1] * 4 + [0, 1]), np.arange(10) >= 8
    clouds = [
        two_peaks(rng, 0.5, offset=b + 0.8 * (g == "b"), n_samples=1)[0]
        for g, b in zip(groups, batches, strict=True)
    ]
    study = compare_groups(clouds, groups, batches=batches, reference_samples=is_reference, **QUICK)
    middle = study.alignment.maps.scales * [[2], [3]] + study.alignment.maps.shifts
    assert abs(middle[0, 0] - middle[1, 0]) < 0.1
    assert not any("not tested" in note for note in study.notes)
    with pytest.raises(InputError, match="'1' has none"):
        compare_groups(clouds, groups, batches=batches, reference_samples=np.arange(10) == 8)


def test_a_failed_stain_and_swapped_channels_are_named(rng):
    clouds = marrow(rng)
    assert find_marker_faults(clouds, list("abcdefghij"), MARKERS) == []
    clouds[2][:, 0] = rng.normal(0, 0.4, 500)
    clouds[7][:, [3, 4]] = clouds[7][:, [4, 3]]
    study = compare_groups(
        {f"s{i}": pd.DataFrame(own, columns=MARKERS) for i, own in enumerate(clouds)}, **QUICK
    )
    assert study.marker_faults == [("s2", "failed", (MARKERS[0],)), ("s7", "swapped", tuple(MARKERS[3:5]))]
    assert f"The stain for {MARKERS[0]} may have failed in s2" in " ".join(study.notes)


def test_a_marker_that_a_whole_group_lacks_is_no_failed_stain(rng):
    clouds, names = marrow(rng, 20), list(map(str, range(20)))
    for cloud in clouds[:2]:
        cloud[:, 0] = rng.normal(0, 0.4, 500)
    assert len(find_marker_faults(clouds, names, MARKERS)) == 2
    assert find_marker_faults(clouds, names, MARKERS, np.arange(20) < 2) == []


def test_a_shift_is_named_among_four_samples_against_four(rng):
    clouds, machines = rng.normal(size=(8, 200, 30)), ["old"] * 4 + ["new"] * 4
    clouds[:4, :, 7] += 2
    (confound,) = compare_groups(clouds, list("aaaabbbb"), **QUICK).confounds({"instrument": machines})
    assert [shift.marker for shift in confound.shifts] == ["column 7"]


def test_a_marker_that_shifts_with_a_date_that_follows_the_group_is_named(rng):
    clouds, groups = marrow(rng, 16), np.array(list("aaaaaaba" + "bbbbbbab"))
    for cloud in clouds[:8]:
        cloud[:, 0] -= 1
    study = compare_groups([pd.DataFrame(own, columns=MARKERS) for own in clouds], groups, **QUICK)
    dates = pd.date_range("2021-01-20", periods=16, freq="9D").strftime("%d/%m/%Y")
    (confound,) = study.confounds({"date": dates, "operator": ["x", "y"] * 8})
    assert (confound.fact, [shift.marker for shift in confound.shifts]) == ("date", [MARKERS[0]])
    assert f"{MARKERS[0]} is dimmer" in study.follows_group({"date": dates})[0]
