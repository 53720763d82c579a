from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal

from ammd import read_cloud, read_clouds
from ammd.io import open_clouds
from ammd.io.panels.file import panel_text, read_panel


def test_written_panel_reads_instrument_files_as_before(shared, save):
    for path in (shared / "data/fcs").glob("[a-fm]*.*"):
        if path.name != "manifest.csv":
            panel, (cloud,) = open_clouds([path])
            again = open_clouds([path], panel=save(panel_text(panel), "panel.csv"))[1][0]
            assert again.columns == cloud.columns
            assert again.fingerprint() == cloud.fingerprint()


def test_settings_survive_and_names_stay_text(fcs, save, events):
    matrix = save("A,B\n1,0.1\n0.2,1\n", "matrix.csv")
    path = fcs(events, ["=1+1", "-x", "a;b;c"], ["A", "B", "@C"])
    panel, _ = open_clouds([path], keep=["A > 0", "B < 900"], compensation=matrix)
    text = panel_text(panel)
    assert "\n'=1+1," in text
    assert read_panel(save(text, "panel.csv")) == replace(panel, notes=(), compensated=None)


def test_edits_choose_markers_cofactors_and_aliases(fcs, save, events):
    paths = [fcs(events, name="a.fcs"), fcs(events, ["CD3e", "CD4", "CD8"], name="b.fcs")]
    text = "My panel;;;\nMarker;Use;Cofactor;Aliases\nCD3;Yes;0;CD3e\nCD4;no;;\nCD8;x;2,5;\nCD3e;yes;;\n"
    first, second = read_clouds(paths, panel=save(text, "panel.csv")).values()
    assert list(first) == ["CD3", "CD8"]
    assert_array_equal(first, second)
    assert_array_equal(first["CD3"], events[:, 0])
    assert_array_equal(first["CD8"], read_cloud(paths[0], cofactor=2.5)["CD8"])


def test_catalyst_panel(fcs, save, events):
    panel = save("fcs_colname,antigen,marker_class\nA,CD3,type\nB,CD4,none\nC,CD8,state\n", "panel.csv")
    assert list(read_cloud(fcs(events, [""] * 3, list("ABC")), panel=panel)) == ["CD3", "CD8"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name\nCD3\n", "needs a column named 'marker'"),
        ("marker,use\nCD3,perhaps\n", "'use' for CD3 is 'perhaps'"),
        ("marker,cofactor\nCD3,big\n", "cofactor of 'CD3' is 'big'"),
        ("marker;cofactor\nCD3;6,000\n", "could mark decimals or thousands"),
        ("marker\nCD3\nCD3\n", "lists CD3 twice"),
        ("marker\nCD99\n", "'CD99' is missing from tube.fcs"),
    ],
)
def test_faults_are_named(fcs, save, events, text, message):
    with pytest.raises(ValueError, match=message):
        read_cloud(fcs(events), panel=save(text, "panel.csv"))
