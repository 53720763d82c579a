"""What each channel is taken for, by its name and by its values."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ammd import read_cloud, read_clouds
from ammd.errors import InputError
from ammd.io import open_clouds
from ammd.io.names import Channel
from ammd.io.panels.file import panel_text
from ammd.io.roles import by_name

MASS = ["170Er_CD3", "145Nd_CD4", "146Nd_CD8", "144Nd_CD19", "168Er_CD14", "89Y_CD45"]


def left_out(paths, **options):
    return {entry.name: entry.role for entry in open_clouds(paths, **options)[0].entries if not entry.use}


def barcoded(fcs, rng, labels, n_on=2):
    paths = []
    for code in combinations(range(len(labels)), n_on):
        tags = rng.exponential(1, (200, len(labels)))
        tags[:, code] = rng.lognormal(5.5, 0.5, (200, n_on))
        values = np.hstack([rng.lognormal(3, 1.5, (200, len(MASS))), tags])
        names = [*MASS, *labels]
        paths.append(fcs(values, names, [f"P{n}" for n in range(len(names))], name=f"{code}.fcs"))
    return paths


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *((name, "viability") for name in ["ZombieNIR", "VITALITY", "LiveDeadAqua", "LD APC-Cy7", "PI-A"]),
        *((name, "marker") for name in ["H-2 Ld", "H2-Ld", "PI3K", "PI 3K", "FSCN1", "Clusterin", "Dump"]),
        *((name, "annotation") for name in ["PhenoGraph", "Condition", "leiden_0.5", "cluster_k20"]),
        *((name, "scatter") for name in ["FSCArea", "FSCPar", "SSCHeight", "FSC.A"]),
        ("empty_Pd102", "empty"), ("CD45_BC", "barcode"),
    ],
)  # fmt: skip
def test_roles_by_name(label, expected):
    assert by_name(Channel("P1", label)) == expected


@pytest.mark.parametrize(
    "labels",
    [
        [f"{mass}Cd_CD45" for mass in (106, 110, 111, 114, 116)],
        ["113In_CD45", "115In_CD45", "194Pt_CD45", "198Pt_CD45"],
        ["106Cd_b2m", "110Cd_b2m", "111Cd_b2m", "114Cd_b2m"],
        ["102Pd", "104Pd", "105Pd", "106Pd"],
    ],
)
def test_barcodes_are_left_out_and_the_marker_on_another_metal_stays(fcs, rng, labels):
    assert left_out(barcoded(fcs, rng, labels)) == dict.fromkeys(labels, "barcode")


def test_a_code_under_unknown_names_stops_until_the_roles_are_given(fcs, rng):
    labels = ["red", "green", "blue", "gold"]
    paths = barcoded(fcs, rng, labels)
    with pytest.raises(InputError, match=r"2 of red, green, blue, gold are on.*--role"):
        open_clouds(paths)
    assert set(left_out(paths, roles=[f"{label}=Barcode" for label in labels])) == set(labels)
    assert not left_out(paths, roles=dict.fromkeys(labels, "marker"))


def test_markers_that_stimuli_switch_on_are_no_barcodes(fcs, rng):
    assert not left_out(barcoded(fcs, rng, ["pSTAT1", "pSTAT3", "pSTAT5", "pErk"], n_on=1))


def test_labels_among_the_channels_are_found_by_their_values(fcs, rng):
    def tube(number):
        extras = [
            np.full(300, number % 2),
            rng.integers(1, 20, 300),
            np.arange(300) * 3,
            np.full(300, 0.1 * number),
        ]
        values = np.column_stack([rng.lognormal(5, 1, (300, 6)), *extras])
        names = [*MASS, "arm", "som", "serial", "CD99"]
        return fcs(values, names, names, name=f"{number}.fcs")

    paths = [tube(number) for number in range(4)]
    per_file = "constant within each file"
    assert left_out(paths) == {
        "arm": per_file,
        "CD99": per_file,
        "som": "annotation",
        "serial": "event number",
    }
    assert "som" not in left_out(paths, roles="som=marker")


def test_a_marker_filled_with_zeros_in_some_files_stops(fcs, events):
    paths = [fcs(events, name="a.fcs"), fcs(events[::-1] * [1, 1, 0], name="b.fcs")]
    with pytest.raises(InputError, match=r"CD8 has one value throughout b\.fcs.*--exclude"):
        open_clouds(paths)
    assert not left_out(paths, roles="CD8=marker")


def test_roles_are_checked_and_survive_the_panel_file(fcs, save, events):
    path = fcs(events, ["CD3", "Dead", "Size"])
    panel = open_clouds([path], roles=["Dead=marker", "CD3=viability", "Size=scatter"])[0]
    again = open_clouds([path], panel=save(panel_text(panel), "panel.csv"))[0]
    assert (
        [e.role for e in panel.entries]
        == [e.role for e in again.entries]
        == ["viability", "marker", "scatter"]
    )
    for role, message in ("CD3=antibody", "not one of marker"), ("CD5=marker", "No file has 'CD5'"):
        with pytest.raises(InputError, match=message):
            open_clouds([path], roles=role)


def test_files_that_were_misread(shared):
    folder = shared / "data/fcs_more"
    assert {"PhenoGraph", "Condition"} < set(left_out([folder / "cytof_with_clusters.fcs"]))
    assert list(read_cloud(folder / "dna_content.fcs")) == ["PI", "SSC"]
    assert len(read_cloud(folder / "influx_identity_spill.fcs")) == 30_000
    low, full = (read_cloud(folder / "bc_fc500_10bit.LMD", preprocess=False, dataset=n) for n in (1, 2))
    assert np.abs(low["FS Lin"] - full["FS"] // 1024).max() <= 1
    notes = " ".join(open_clouds([shared / "data/fcs/cytek_nl2000_spectral.fcs"])[0].notes)
    assert "Not compensated" in notes
    assert "not unmixed" in notes


def test_a_dna_stain_is_a_marker_only_where_it_is_what_is_measured(fcs, events):
    assert not left_out([fcs(events, ["CD3", "BrdU", "7-AAD"])])
    assert left_out([fcs(events, ["CD3", "CD4", "7-AAD"])]) == {"7-AAD": "viability"}


def test_heights_and_widths_are_used_only_if_asked(fcs, rng):
    detectors = [f"{name}-{pulse}" for name in ("FSC", "FITC", "V450") for pulse in "WHA"]
    path = fcs(rng.lognormal(6, 1, (100, 9)), [""] * 9, detectors)
    assert list(read_cloud(path)) == ["FITC-A", "FSC-A", "V450-A"]
    assert "FSC-H" in read_cloud(path, roles="FSC-H=scatter")
    assert list(read_cloud(path, markers=["V450-W"])) == ["V450-W"]


@pytest.mark.parametrize(
    "columns",
    [
        ["IgG", "IgM", "IgA", "width", "time", "HIV_DNA"],
        ["CD4", "CD8", "width", "time", "HIV_DNA"],
        ["CD3", "CD4", "CD8", "CD19", "age"],
        ["CD3 %", "CD4 %", "CD8 %"],
        ["PC4", "PC5", "PC6", "PC7"],
        ["V301", "V302", "V303"],
    ],
)
def test_a_clinical_table_is_used_as_it_stands(rng, save, columns):
    table = pd.DataFrame(rng.lognormal(6, 1, (80, len(columns))).round(2), columns=columns)
    assert_array_equal(read_cloud(save(table.to_csv(index=False), "labs.csv"))[columns], table)


@pytest.mark.parametrize("top", [1023, 4096])
def test_flowjos_own_scale_is_left_alone_and_may_not_mix_with_raw_values(rng, save, top):
    columns = ["Comp-FITC-A :: CD3", "Comp-PE-A :: CD4", "FSC-A"]
    values = top * np.where(rng.random((500, 3)) < 0.6, 0.25, 0.75) + rng.normal(0, top / 20, (500, 3))
    table = pd.DataFrame(values.round(), columns=columns)
    path = save(table.to_csv(index=False), "axes.csv")
    assert_array_equal(read_clouds([path])["axes"], table)
    raw = save((150 * np.sinh(8 * table / top - 2)).to_csv(index=False), "raw.csv")
    with pytest.raises(InputError, match=r"axes\.csv look transformed already, while those of raw\.csv"):
        read_clouds([path, raw])


def test_saturation_shows_in_a_table(shared, save, events):
    (cloud,) = open_clouds([shared / "data/itn/sample01.csv.gz"])[1]
    assert "45% in SSC" in cloud.quality().warnings[0]
    (cloud,) = open_clouds(
        [save(pd.DataFrame(events.round(), columns=["CD3", "CD4", "CD8"]).to_csv(), "t.csv")]
    )[1]
    assert not cloud.quality().saturated


def test_a_name_that_is_not_utf8_is_named(fcs_bytes, save, events):
    path = save(fcs_bytes(events, ["CD3", "CD4", "IFN?"], list("ABC")).replace(b"IFN?", b"IFN\xe3"))
    with pytest.warns(UserWarning, match="IFN\ufffd is not UTF-8"):
        assert "IFN\ufffd is not UTF-8" in " ".join(open_clouds([path])[0].notes)
