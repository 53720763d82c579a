import numpy as np
import pytest
from numpy.testing import assert_allclose

from ammd import read_cloud
from ammd.errors import InputError
from ammd.io import Panel, open_clouds
from ammd.io.panels.file import panel_text, read_panel
from ammd.io.panels.panel import Entry


def test_instrument_units_are_the_compensated_linear_values(fcs, events):
    spillover = np.array([[1, 0.5], [0.1, 1]])
    stored = np.column_stack([events[:, :2] @ spillover, np.abs(events[:, 2]) * 100])
    keywords = {"SPILL": "2,A,B,1,0.5,0.1,1"}
    panel, (cloud,) = open_clouds([fcs(stored, ["CD3", "CD4", ""], ["A", "B", "FSC-A"], keywords=keywords)])
    for marker, values, linear in zip(
        panel.markers, cloud.to_array().T, [*events.T[:2], stored[:, 2]], strict=True
    ):
        assert_allclose(panel.to_instrument(marker, values), linear, rtol=1e-5, atol=0.01)
        assert_allclose(panel.from_instrument(marker, linear), values, atol=1e-4)
    assert cloud.detectors == {"CD3": "A", "CD4": "B", "FSC-A": "FSC-A"}
    assert cloud.spillover[0] == ["A", "B"]
    assert_allclose(cloud.spillover[1], spillover)
    with pytest.raises(InputError, match="no marker 'CD8'"):
        panel.to_instrument("CD8", 1)


def test_short_names():
    expected = {
        "PD1 Y710-PC5.5-H": "PD1", "CD21;FITC;530/30@488/B": "CD21", "89Y_CD45": "CD45", "CD15-FITC": "CD15",
        "CD3 : BV421 - Area": "CD3", "B220 PE-Cy7-A": "B220", "APC-H7 CD19": "CD19", "HLA-DR": "HLA-DR",
        "FITC-A": "FITC-A", "FSC-A": "FSC-A", "HLA-A": "HLA-A", "CD8 PE": "CD8 PE", "CD8 APC": "CD8 APC",
        "PC5": "PC5", "pS6(Yb172)Dd": "pS6",
    }  # fmt: skip
    assert Panel(tuple(map(Entry, expected)), cytometry=True).short_names == expected


def test_marker_class_of_a_catalyst_panel_is_kept(fcs, save, events):
    file = save("fcs_colname,antigen,marker_class\nA,CD3,type\nB,CD4,none\nC,CD8,state\n", "panel.csv")
    panel = Panel.from_dict(read_cloud(fcs(events, [""] * 3, list("ABC")), panel=file).attrs["panel"])
    assert panel.marker_classes == {"CD3": "type", "CD8": "state"}
    assert read_panel(save(panel_text(panel), "panel.csv")).marker_classes == panel.marker_classes
