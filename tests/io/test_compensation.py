import warnings

import flowio
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ammd import read_cloud, read_clouds
from ammd.errors import InputError

S = np.array([[1, 0.2, 0.05], [0.1, 1, 0.3], [0, 0.02, 1]])
DETECTORS = ["FL1-A", "FL2-A", "B/610-A"]
WITH_SPILLOVER = ["accuri_B01", "aria_index_sorted", "attune_nxt_G11", "bd_fortessa"]


def keyword(order=(0, 1, 2), names=DETECTORS, form="{:.3f}".format, matrix=S):
    return ",".join(
        [str(len(order)), *(names[i] for i in order), *map(form, matrix[np.ix_(order, order)].ravel())]
    )


def linear(path, **options):
    return read_cloud(path, cofactor=0, **options)


@pytest.mark.parametrize(
    "keywords",
    [
        {"$SPILLOVER": keyword()},
        {"SPILL": keyword((2, 0, 1)), "APPLY COMPENSATION": "TRUE"},
        {"$SPILL": keyword(names=["1", "2", "3"])},
        {"$SPILLOVER": keyword(names=["FL1-A", "FL2-A", "B_610-A"], matrix=100 * S)},
        {"$SPILLOVER": keyword(form=lambda value: f"{value:.3f}".replace(".", ","))},
    ],
)
def test_spillover_is_undone_before_any_channel_is_dropped(fcs, events, keywords):
    path = fcs(events @ S, detectors=DETECTORS, keywords=keywords)
    assert_allclose(linear(path), events, atol=0.01)
    assert_allclose(linear(path, markers=["CD8"]), events[:, 2:], atol=0.01)
    assert_allclose(linear(path, compensation="none"), events @ S, atol=0.01)
    assert len(linear(path, markers=["CD8"], keep="CD4 > 100")) == (events[:, 1] > 100).sum()


def test_matrix_of_some_channels(fcs, events):
    read = linear(fcs(events, detectors=DETECTORS, keywords={"SPILL": keyword((2, 1))})).to_numpy()
    assert_array_equal(read[:, 0], events[:, 0])
    assert_allclose(read[:, 1:], events[:, 1:] @ np.linalg.inv(S[1:, 1:]), atol=0.01)


@pytest.mark.parametrize("spillover", ["3,FL1-A,FL2-A,B/610-A", "0", keyword(matrix=np.eye(3))])
def test_matrix_that_says_nothing(fcs, events, spillover):
    assert_array_equal(linear(fcs(events, detectors=DETECTORS, keywords={"SPILL": spillover})), events)


@pytest.mark.parametrize("form", ["FJComp-{}", "Comp-{}", "<{}>"])
def test_exports_are_not_compensated_twice(fcs, events, form):  # flowCore 174
    exported = [form.format(name) for name in DETECTORS]
    for names in DETECTORS, exported:
        assert_array_equal(
            linear(fcs(events, detectors=exported, keywords={"SPILL": keyword(names=names)})), events
        )
    both = fcs(
        np.hstack([events @ S, events]),
        ["CD3", "CD4", "CD8"] * 2,
        DETECTORS + exported,
        keywords={"SPILL": keyword()},
    )
    assert linear(both).to_dict("list") == pd.DataFrame(events, columns=["CD3", "CD4", "CD8"]).to_dict("list")


@pytest.mark.parametrize(
    ("spillover", "message"),
    [
        (
            keyword(names=["FL1-A", "FL2-A", "PE-Cy7-A"]),
            "names 'PE-Cy7-A', which the file lacks",
        ),  # readfcs 31
        (keyword(matrix=np.ones((3, 3))), "cannot be inverted"),
        (keyword(matrix=S * np.nan), "cannot be inverted"),
        (keyword()[:-6], "square of numbers"),
    ],
)
def test_bad_matrix_is_named(fcs, events, spillover, message):
    with pytest.raises(ValueError, match=f"tube.fcs cannot be compensated: .*{message}"):
        read_cloud(fcs(events, detectors=DETECTORS, keywords={"$SPILLOVER": spillover}))


@pytest.mark.parametrize("other", [{}, {"SPILL": keyword(matrix=np.eye(3))}])
def test_mixed_compensation_stops(fcs, events, other):  # flowCore 254
    having = fcs(events @ S, detectors=DETECTORS, keywords={"SPILL": keyword()}, name="a.fcs")
    lacking = fcs(events, detectors=DETECTORS, keywords=other, name="b.fcs")
    with pytest.raises(InputError, match=r"a\.fcs would be compensated, but not b\.fcs.*--compensation"):
        read_clouds([having, lacking])
    assert_allclose(*read_clouds([having, lacking], compensation="mixed").values(), atol=1e-4)
    exported = fcs(events, detectors=[f"Comp-{name}" for name in DETECTORS], name="c.fcs")
    assert_allclose(*read_clouds([having, exported]).values(), atol=1e-4)
    for trained, later in (having, lacking), (lacking, having):
        panel = read_cloud(trained).attrs["panel"]
        of_first_release = {name: value for name, value in panel.items() if name != "compensated"}
        for stored in panel, of_first_release:
            with pytest.raises(InputError, match="panel or model was made from"):
                read_cloud(later, panel=stored)
        assert len(read_cloud(later, panel=panel, compensation="mixed")) == len(events)


def test_a_matrix_that_lacks_a_corrected_marker_is_mixed_too(fcs, events):
    whole, part = (
        fcs(events, detectors=DETECTORS, keywords={"SPILL": keyword(o)}) for o in ((0, 1, 2), (0, 1))
    )
    with pytest.raises(InputError, match="Compensation is mixed"):
        read_clouds([whole, part])
    assert len(read_clouds([whole, part], exclude=["CD8"])) == 2


def test_single_precision_does_not_show_after_the_transform(fcs, rng):
    matrix = np.eye(40) + rng.uniform(0, 0.3, (40, 40)) * (rng.random((40, 40)) < 0.1) * (1 - np.eye(40))
    stored = (np.where(rng.random((500, 40)) < 0.2, 1e5, 0) @ matrix).astype(np.float32)
    names = [f"CD{number}" for number in range(1, 41)]
    path = fcs(
        stored, names, names, keywords={"SPILL": keyword(range(40), names, repr, matrix.astype(object))}
    )
    assert_allclose(read_cloud(path), np.arcsinh(stored @ np.linalg.inv(matrix) / 150), atol=3e-4)


def test_matrix_from_a_csv_file(fcs, save, events):
    path = fcs(events @ S, detectors=DETECTORS, keywords={"SPILL": keyword(matrix=S.T)})
    matrix = pd.DataFrame(S, DETECTORS, DETECTORS)
    for text in (
        matrix.to_csv(),
        "#" + matrix.to_csv(index=False),
        matrix.iloc[::-1].to_csv(sep=";", decimal=","),
        matrix.to_csv(index_label=False, sep="\t"),
        "Matrix of 3 March\n\n" + matrix.add_suffix(" :: CD").rename(index="{} :: CD".format).to_csv(),
    ):
        assert_allclose(linear(path, compensation=save(text, "matrix.csv")), events, atol=0.01)
    with pytest.raises(ValueError, match=r"matrix\.csv must hold a square"):
        linear(path, compensation=save(matrix[:2].to_csv(), "matrix.csv"))


def test_rows_of_a_matrix_go_by_their_labels(fcs, save, events):
    matrix = pd.DataFrame(S, columns=DETECTORS).assign(dye=DETECTORS)[::-1]
    path = fcs(events @ S, detectors=DETECTORS)
    assert_allclose(linear(path, compensation=save(matrix.to_csv(index=False), "m.csv")), events, atol=0.01)


def compensated_by_detector(path, detectors):
    panel = {"entries": [{"name": detector} for detector in detectors]}
    return linear(path, panel=panel)[detectors]


@pytest.mark.parametrize("name", WITH_SPILLOVER)
def test_instrument_files_agree_with_the_formula(shared, name):
    file = flowio.FlowData(path := shared / f"data/fcs/{name}.fcs")
    size, *fields = (file.text.get("spillover") or file.text["spill"]).split(",")
    detectors, matrix = fields[: int(size)], np.array(fields[int(size) :], float).reshape(int(size), -1)
    observed = file.as_array()[:, [file.pnn_labels.index(detector) for detector in detectors]]
    expected = np.linalg.solve(matrix.T, observed.T).T
    assert_allclose(compensated_by_detector(path, detectors), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", WITH_SPILLOVER)
def test_instrument_files_agree_with_flowkit(shared, name):
    flowkit = pytest.importorskip("flowkit")
    with warnings.catch_warnings(action="ignore"):
        sample = flowkit.Sample(path := shared / f"data/fcs/{name}.fcs", null_channel_list=["Width"])
        sample.apply_compensation(sample.metadata.get("spillover") or sample.metadata["spill"])
    detectors = list(sample.compensation.detectors)
    expected = sample.get_events("comp")[:, [sample.pnn_labels.index(detector) for detector in detectors]]
    assert_allclose(compensated_by_detector(path, detectors), expected, rtol=1e-6, atol=1e-6)
