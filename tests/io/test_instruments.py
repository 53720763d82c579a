"""Files laid out as cytometers that the public data lacks write theirs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ammd import read_cloud, read_clouds
from ammd.io import open_clouds, write_fcs_copy

AURORA = [f"{laser}{n}-A" for laser, count in (("UV", 16), ("V", 16), ("B", 14)) for n in range(1, count + 1)]
S8_RAW = [f"{name[:-2]} ({400 + 5 * n})-{pulse}" for n, name in enumerate(AURORA) for pulse in "AHT"]
S8_RECORDS = [
    "Saturated", "Sorted", "Row", "Column", "Protocol", "EventLabel", "Regions0", "Gates", "IndexSort",
    "SaturatedChannels1", "PhaseOffset", "PlateLocationX", "EventNumber0", "DeltaTime0", "DropId", "FSC-T",
    "SpectralEventWidth", "EventWidthInDrops", "SpectralUnmixingFlags", "WaveformPresent", "Size (FSC)",
    "Eccentricity (PE*)", "Center of Mass (X) (SSC (Imaging))", "Delta CoM (LightLoss (Imaging)/PE*)",
]  # fmt: skip

# The channels to use, then those to leave out, each as "detector" or "detector=marker".
LAYOUTS = {
    "Aurora, raw": (["FSC-A", "SSC-B-A", *AURORA], ["Time", "SSC-B-H"]),
    "Aurora, unmixed": (["SSC-B-A", "BV421-A=CD3", "PE-A=CD4", "AF-A"], ["Time", "Zombie NIR-A=Viability"]),
    "FACSDiscover": (
        ["FSC-A", "SSC (Violet)-A", "LightLoss (Imaging)-A", "PE*-A=CD45-A", "BV421-A=CD3-A"],
        ["Time", *S8_RAW, *S8_RECORDS],
    ),
    "ID7000": (
        ["FSC-A=FSC - Area", "BV421-A=CD3 : BV421 - Area", "[AF color 1]-A=[AF color 1] - Area"],
        ["TIME", "BV421-H=CD3 : BV421 - Height", "7-AAD-A=Live_Dead : 7-AAD - Area"],
    ),
    "CytoFLEX": (
        ["FSC-A", "FL1-A=CD3 FITC-A", "FL2-A=Ki67 PE-A"],
        ["Time", "FSC-H", "FSC-Width", "FL1-H=CD3 FITC-H", "FL2-H=Ki67 PE-H"],
    ),
    "NovoCyte": (["FSC-H", "B530-A=CD4 FITC-A", "R675-A"], ["Width", "R675-H", "Time", "B530-H=CD4 FITC-H"]),
    "Accuri": (["FSC-A", "FL1-A=FITC-A"], ["FSC-H", "FL1-H=FITC-H", "Width", "Time"]),
    "FACSCalibur": (["FSC-H=FSC-Height", "FL2-H=CD8 PE"], ["FL2-A", "FL2-W", "Time"]),
    "MACSQuant": (["FSC-A", "FL2-A=CD8 VioGreen-A"], ["HDR-T", "HDR-CE", "FL2-W=CD8 VioGreen-W"]),
    "MoFlo": (["488-FSC1-Height", "FL1-Area=GFP"], ["FL1-Height=GFP", "Time_LSW", "Sort Classifier"]),
    "ZE5": (["FS00-A=FSC 488/10-A", "FL03-A=CD19-A"], ["TLSW", "TMSW", "FL03-H=CD19-H"]),
    "Influx": (["FSC", "530/40[488]=CD3"], ["Trigger Pulse Width", "Time 1", "ROI Bits 1-16", "Drop Phase"]),
    "Helios": (
        ["Y89Di=89Y_CD45", "Cd112Di=112Cd_CD8", "Pt195Di=195Pt_CD45RA"],
        ["Event_length", "Center", "Width", "Pd104Di=104Pd_BC2", "Ir191Di=191Ir_DNA", "Ce140Di=140Ce_EQ"],
    ),
    "cleaned in R": (["FSC-A", "PE-A=CD4"], ["Original_ID", "GoodEvents", "OmiqFileIndex", "tSNE1"]),
}


def layout(instrument):
    used, unused = LAYOUTS[instrument]
    detectors, _, markers = zip(*(name.partition("=") for name in used + unused), strict=True)
    return list(detectors), list(markers), [name.rpartition("=")[2] for name in used]


@pytest.mark.parametrize("instrument", LAYOUTS)
def test_channels_chosen(fcs, rng, instrument):
    detectors, markers, expected = layout(instrument)
    path = fcs(rng.lognormal(6, 1, (60, len(detectors))), markers, detectors)
    assert sorted(read_cloud(path)) == sorted(expected)


def test_pulse_twins_of_an_exported_table(rng):
    columns = ["FSC-A", "FSC-H", "CD3 FITC-A", "CD3 FITC-H"]
    assert list(read_cloud(pd.DataFrame(rng.lognormal(6, 1, (60, 4)), columns=columns))) == [
        "CD3 FITC-A", "FSC-A"
    ]  # fmt: skip


def test_spectra_are_not_taken_for_spillover(fcs, rng, tmp_path):
    detectors, markers, _ = layout("FACSDiscover")
    areas = S8_RAW[::3]
    spectra = np.zeros((len(areas), len(areas)))
    spectra[:, :2] = rng.random((len(areas), 2))
    spill = ",".join([str(len(areas)), *areas, *map(str, spectra.ravel())])
    values = rng.lognormal(6, 1, (60, len(detectors))).astype(np.float32)
    values[::2, detectors.index("Size (FSC)")] = np.nan  # events with no image
    keywords = {"SPILL": spill, "BDSPECTRAL UNMIXED": "PE*-A,BV421-A"}
    path = fcs(values, markers, detectors, version="3.2", delimiter="\r", keywords=keywords)
    assert_array_equal(read_cloud(path, cofactor=0)["CD45-A"], values[:, 3])
    write_fcs_copy(open_clouds([path])[1][0], tmp_path / "copy.fcs", lambda cells: {"witness": cells[:, 0]})
    assert read_cloud(tmp_path / "copy.fcs").equals(read_cloud(path))


def test_range_of_a_spectral_cytometer_gives_its_convention(fcs, events):
    path = fcs(40 * events, keywords={f"$P{n}R": 4194304 for n in (1, 2, 3)})
    assert_allclose(read_cloud(path), np.arcsinh(40 * events / 6000), atol=1e-6)


def test_matrix_left_in_a_transformed_file_is_not_applied(fcs, events):
    done = np.arcsinh(events / 150)
    path = fcs(done, keywords={"SPILL": "2,CD3-A,CD4-A,1,0.3,0.1,1"})
    for frame in read_cloud(path), read_clouds([path])["tube"]:
        assert_array_equal(frame, done)
        assert_array_equal(read_cloud(path, panel=frame.attrs["panel"]), done)
