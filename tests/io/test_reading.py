import json
import logging

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ammd import read_cloud, read_clouds
from ammd.io import Panel, open_clouds, open_cohort, transform
from ammd.io.names import Channel, key
from ammd.io.panels.panel import Entry
from ammd.io.roles import by_name

MARKERS = ["CD3", "CD4", "CD8"]


@pytest.mark.parametrize("study", ["aml/sample{}.fcs", "bcrxl/PBMC8_30min_patient{}_Reference.fcs"])
def test_same_events_give_the_same_clouds_in_any_format_and_order(shared, tmp_path, fcs, rng, study):
    frames = [read_cloud(shared / "data" / study.format(n), preprocess=False)[:500] for n in (1, 2)]
    originals = [fcs(frame, list(frame), name=f"{n}.fcs") for n, frame in enumerate(frames)]
    expected = read_clouds(originals)
    for suffix, write in {
        "fcs": lambda frame, path: fcs(frame, list(frame)).rename(path),
        "csv": lambda frame, path: frame.to_csv(path),
        "parquet": lambda frame, path: frame.to_parquet(path),
        "h5ad": lambda frame, path: anndata.AnnData(frame.rename(index=str)).write_h5ad(path),
    }.items():
        paths = [tmp_path / f"{n}.{suffix}" for n in range(2)]
        for frame, path in zip(frames, paths, strict=True):
            write(frame[rng.permutation(frame.columns)], path)
        for name, cloud in read_clouds(paths).items():
            pd.testing.assert_frame_equal(cloud, expected[name], check_exact=True)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *((name, "marker") for name in ["CD3", "DNAM-1", "BCL2", "TIM-3", "191Ir", "pDNA-PK", "PD-1"]),
        *((name, "time") for name in ["Time", "HDR-T", "Time (s)", "TimeLSW", "Time (51.20 sec.)"]),
        *((name, "viability") for name in ["Live/Dead", "103Rh_Live_Dead", "Zombie NIR-A", "7-AAD", "L/D"]),
        *((name, "scatter") for name in ["FSC-A", "SS Log", "488-FSC1-Height", "Violet SSC-A", "BSC-A"]),
        ("Event_length", "event length"), ("Event #", "event number"), ("Center", "Gaussian parameter"),
        ("BC1_Pd102", "barcode"), ("191Ir_DNA1", "DNA"), ("140Ce_Beads", "beads"), ("UMAP_1", "annotation"),
    ],
)  # fmt: skip
def test_channels_are_judged_by_label(label, expected):
    assert by_name(Channel("Ir193Di", label)) == expected


def test_spellings():
    assert (
        len({key(name) for name in ["HLA-DR", "hla dr", "174Yb_HLA-DR", "HLADR_Yb174", "Yb174Di HLA_DR"]})
        == 1
    )
    distinct = ["CD45", "CD45RA", "CD45RO", "CD112", "CD114", "pp38 Y182", "pp38", "CD4", "CD4+"]
    assert len(set(map(key, distinct))) == len(distinct)


def test_channels_left_out(fcs, rng):
    detectors = ["FSC-A", "FSC-H", "FL1-A", "FL1-H", "FL1-W", "FL2-A", "FL2-H", "FL3-A", "FL4-A", "Time"]
    markers = ["", "", "CD3", "CD3", "CD3", "CD4", "", "Live", "CD8", ""]
    values = rng.lognormal(6, 1, (300, 10))
    values[:, 8] = 7
    panel, _ = open_clouds([fcs(values, markers, detectors)])
    assert set(panel.markers) == {"FSC-A", "CD3", "CD4"}
    assert "CD8 (constant)" in panel.describe()[1]
    assert panel.monitors == ("Live",)


def test_one_rare_event_makes_a_channel_vary(fcs, rng):
    values = np.column_stack([rng.lognormal(6, 1, 50_000), np.arange(50_000) == 1])
    assert open_clouds([fcs(values, ["CD3", "CD4"])])[0].markers == ("CD3", "CD4")


def test_mass_cytometry_panel(shared):
    cohort = open_cohort(shared / "data/bcrxl/samples.csv")
    assert len(cohort.panel.markers) == 24
    path = cohort.clouds[0].path
    expected = np.arcsinh(read_cloud(path, preprocess=False)[list(cohort.panel.markers)] / 5)
    assert_allclose(cohort.clouds[0].to_array(), expected, atol=1e-6)
    assert_allclose(read_cloud(path), expected, atol=1e-6)


@pytest.mark.parametrize("cofactor", [20, 150, 6000])
def test_cofactor_follows_the_pooled_noise(fcs, rng, cofactor):
    def tube():
        return fcs(cofactor * np.where(rng.random((900, 3)) < 0.6, rng.normal(0, 0.5, (900, 3)), 100))

    panel, _ = open_clouds([tube(), tube()], cytometry=True)
    assert all(entry.cofactor == cofactor for entry in panel.used)


def test_nothing_is_estimated_file_by_file(fcs, events):
    dim, bright = fcs(events, name="dim.fcs"), fcs(np.vstack([events[:50], 30 * events]), name="bright.fcs")
    clouds = read_clouds([dim, bright])
    assert_array_equal(clouds["dim"][:50], clouds["bright"][:50])
    assert_array_equal(read_cloud(dim)[:50], read_cloud(bright)[:50])
    assert_allclose(read_cloud(dim), np.arcsinh(events / 150), atol=1e-6)


def test_scatter_is_comparable_with_the_markers(shared):
    for study in "aml", "crohn":
        clouds = open_cohort(shared / f"data/{study}/samples.csv").clouds
        spreads = np.concatenate([cloud.to_array() for cloud in clouds]).std(axis=0)
        assert spreads.max() < 4 * spreads.min()


def test_transformed_values_are_left_alone(fcs, events):
    done = np.arcsinh(events / 150)
    assert_array_equal(read_cloud(fcs(done)), done)
    with pytest.raises(ValueError, match=r"b\.fcs look transformed already, while those of a\.fcs are raw"):
        read_clouds([fcs(events, name="a.fcs"), fcs(done, name="b.fcs")])
    logged = np.column_stack([events[:, :2], done[:, 2]])
    assert_array_equal(read_cloud(fcs(logged, ["GRN-HLin", "RED-HLin", "RED-HLog"]))["RED-HLog"], done[:, 2])


def test_arcsinh_without_wide_registers(monkeypatch, rng):
    monkeypatch.setattr(transform, "_VECTORISED", False)
    values = np.sinh(rng.uniform(-30, 30, (20_000, 3))).astype(np.float32)
    values[0] = 0
    expected = np.column_stack([np.arcsinh(values[:, 0] / 5.0), values[:, 1], 2 * np.arcsinh(values[:, 2])])
    entries = [Entry("a", cofactor=5), Entry("b", cofactor=0), Entry("c", cofactor=1, scale=2)]
    assert_allclose(
        transform.Transform(range(3), range(3), None, entries)(values), expected, rtol=1e-6, atol=1e-6
    )


def test_files_are_matched_by_marker_then_by_detector(fcs, events):
    paths = [
        fcs(events, ["", "", ""], ["FL1", "FL2", "FL3"], name="unlabelled.fcs"),
        fcs(events, ["CD3", "HLA-DR", "CD8"], ["FL1", "FL2", "FL3"], name="first.fcs"),
        fcs(events[:, ::-1], ["cd8", "174Yb_HLADR", "CD 3"], ["V1", "V2", "V3"], name="respelled.fcs"),
    ]
    for cloud in read_clouds(paths).values():
        assert_array_equal(cloud, read_clouds(paths)["first"])
        assert list(cloud) == ["CD3", "CD8", "HLA-DR"]


def test_repeated_markers_stay_apart(fcs, events):
    path = fcs(events, ["CD3", "CD3", "cd3"], ["A", "B", "C"])
    assert list(read_cloud(path, preprocess=False)) == ["CD3 (A)", "CD3 (B)", "cd3"]
    assert_array_equal(read_cloud(path, cofactor=0)[["CD3 (A)", "CD3 (B)", "cd3"]], events)


def test_every_mismatch_is_named_at_once(fcs, events, tmp_path):
    paths = [
        fcs(events, ["CD3", "CD4", "CD45RA"], ["FL1", "FL2", "FL3"], name="a.fcs"),
        fcs(events, ["CD3", "CD4", "CD45RO"], ["FL1", "FL2", "FL3"], name="b.fcs"),
        fcs(events[:, 1:], ["CD4", "CD45RA"], ["FL2", "FL3"], name="c.fcs"),
        tmp_path / "absent.fcs",
    ]
    with pytest.raises(ValueError, match=r"absent\.fcs does not exist") as raised:
        read_clouds(paths)
    for fault in (
        "FL3 carries different markers: CD45RA in a.fcs, c.fcs; CD45RO in b.fcs",
        "'CD3' is missing from c.fcs",
        "'CD45RA' is missing from b.fcs",
    ):
        assert fault in str(raised.value)
    assert list(read_clouds(paths[:3], markers=["cd4"])["c"]) == ["CD4"]
    assert list(read_clouds(paths[:2], exclude=pd.Index(["CD45RA", "CD45RO"]))["a"]) == ["CD3", "CD4"]


def test_stored_panel_reads_a_later_file_in_the_same_way(fcs, events, caplog):
    with caplog.at_level(logging.INFO, "ammd"):
        cloud = read_clouds([fcs(events * 40)], keep="CD3 > 0")["tube"]
    assert "arcsinh(x / 6000)" in caplog.text
    panel = json.loads(json.dumps(cloud.attrs["panel"]))
    later = fcs(np.hstack([events[:, :1], events * 40])[:, ::-1], ["CD8", "CD4", "CD3", "CD99"])
    assert_array_equal(read_cloud(later, panel=panel), cloud)
    with pytest.raises(ValueError, match=r"'CD8' is missing from tube\.fcs"):
        read_cloud(fcs(events, ["CD3", "CD4", "CD19"]), panel=Panel.from_dict(panel))
    with pytest.raises(ValueError, match="damaged"):
        Panel.from_dict({"entries": [{"nom": "CD3"}]})


def test_files_with_one_name_are_told_apart(fcs, events):
    first, second = fcs(events), fcs(events)
    assert len(read_clouds([first, second, first])) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"markers": ["CD99"]}, "No file has 'CD99'"),
        ({"exclude": MARKERS}, "No column is left"),
        ({"cofactor": -1}, "positive number"),
        ({"compensation": "nowhere.csv"}, "nowhere.csv cannot be read"),
        ({"panel": "nowhere.csv"}, "nowhere.csv cannot be read"),
    ],
)
def test_bad_options(fcs, events, options, message):
    with pytest.raises(ValueError, match=message):
        read_cloud(fcs(events), **options)
