import re
import time
import tracemalloc
import warnings

import flowio
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ammd import read_cloud
from ammd.errors import InputError
from ammd.io import open_clouds
from ammd.io.formats.keywords import MAX_TEXT_BYTES, parse_text

VALUES = np.array([[1.5, -2, 300], [4, 0, 6e4], [7, 8, 9], [10, 11, 12.25]], np.float32)
SPILL = "2,CD3-A,CD4-A,1,0.5,0,1"


def stored(path, **options):
    return read_cloud(path, preprocess=False, **options).to_numpy()


def linear(path, **options):
    return read_cloud(path, cofactor=0, **options)


def test_instrument_files_hold_flowios_values(shared):
    manifest = pd.read_csv(shared / "data/fcs/manifest.csv")
    assert len(manifest) == 20
    for row in manifest.itertuples():
        path = shared / "data/fcs" / row.file
        assert stored(path, dataset=1).shape == (row.events, row.channels)
        with warnings.catch_warnings(action="ignore"):
            if row.bits == "24":
                raw = np.frombuffer(path.read_bytes(), np.uint8)[int(path.read_bytes()[26:34]) :]
                expected = raw[: row.events * 24].reshape(-1, 8, 3) @ [1 << 16, 1 << 8, 1]
            else:
                options = {"ignore_offset_error": True, "ignore_offset_discrepancy": True}
                sets = flowio.read_multiple_data_sets(
                    str(path), use_header_offsets="cyan" in row.file, **options
                )
                expected = sets[-1].as_array(preprocess=False)
        assert_array_equal(stored(path), expected, row.file)


def test_disagreeing_offsets_of_instruments(shared):
    folder = shared / "data/fcs"
    assert read_cloud(folder / "bc_cyan.fcs", preprocess=False)["Event Count"].tolist() == [*range(2, 5791)]
    for name in "offset_start_discrepancy.fcs", "offset_stop_discrepancy.fcs":
        assert_array_equal(stored(folder / name), stored(folder / "variable_int_width.fcs"))


def test_full_resolution_copy_is_compensated_as_the_instrument_did(shared):
    path = shared / "data/fcs/coulter_multi.lmd"
    display = read_cloud(path, preprocess=False, dataset=1)["FL3 Lin"]
    errors = [
        np.abs(linear(path, compensation=how)["FL3"].clip(0) // 1024 - display).max()
        for how in ("file", "none")
    ]
    assert errors[0] <= 2 < 20 < errors[1]


@settings(max_examples=60)
@given(st.data())
def test_round_trip_of_every_layout(fcs, data):
    integers = st.tuples(st.just("I"), st.sampled_from([8, 16, 24, 32, 40, 64]))
    layouts = st.sampled_from([
        integers | st.sampled_from([("F", 32), ("D", 64)]),
        st.tuples(st.just("I"), st.integers(1, 33)),
        st.tuples(st.just("A"), st.integers(1, 9)),
        *map(st.just, [("A", "*"), ("F", 32), ("D", 64), ("I", 16), ("I", 24), ("I", 32)]),
    ])  # fmt: skip
    kinds, bits = zip(*data.draw(st.lists(data.draw(layouts), min_size=1, max_size=5)), strict=True)
    n_events, rng = data.draw(st.integers(9, 40)), np.random.default_rng(data.draw(st.integers(0, 99)))
    columns = []
    for kind, size in zip(kinds, bits, strict=True):
        if kind in "FD":
            columns.append(rng.normal(0, 1e4, n_events).astype(f"f{size // 8}"))
        else:
            top = 2 ** min(size, 52) if kind == "I" else 10 ** (6 if size == "*" else size)
            columns.append(rng.integers(0, top, n_events))
    values = np.column_stack(columns).astype(np.float64)
    orders = ["1,2,3,4", "4,3,2,1", "1,2", "2,1", *["3,4,1,2"] * (set(bits) == {32})]
    path = fcs(
        values,
        [f"M{n}" for n in range(len(kinds))],
        kinds="".join(kinds),
        bits=list(bits),
        byte_order=data.draw(st.sampled_from(orders)),
        version=data.draw(st.sampled_from(["2.0", "3.0", "3.1", "3.2"])),
        delimiter=data.draw(st.sampled_from("/|\\\x0c!")),
        gap=data.draw(st.integers(0, 7)),
    )
    assert_array_equal(stored(path), values)


@pytest.mark.parametrize(
    "quirk",
    [
        {"text": (0, 1), "header": (0, 1)},  # FlowKit 66
        {"text": None},  # citrus 72
        {"text": None, "version": "2.0", "keywords": {"$TOT": None, "$NEXTDATA": None}},
        {"header": None},
        {"keywords": {"$BEGINDATA": 0, "$ENDDATA": 0}},
        {"text": (0, -1), "header": (0, -1)},
        {"text": (12, 12)},
        {"header": (-40, -40)},
        {"header": (0, 700)},
        {"keywords": {"$TOT": " 0000004  ", "$P1B": "32 ", "$P2E": None, "$P3R": None}},
        {"keywords": {"$NEXTDATA": 10**7}},
        {"raw": "$SRC/CD4/CD8/", "keywords": {"$PAR": 3}},
    ],
    ids=str,
)
def test_writers_quirks_are_read(fcs_bytes, save, quirk):
    for tail in b"", b"00000000" * 4:
        assert_array_equal(stored(save(fcs_bytes(VALUES, **quirk) + tail)), VALUES)


def test_parsed_events_have_a_fingerprint(fcs):
    paths = [fcs(VALUES.clip(0, 999) + shift, kinds="A", bits=4) for shift in (0, 0, 1)]
    first, same, other = (open_clouds([path], cofactor=5)[1][0].fingerprint() for path in paths)
    assert first == same != other


def test_header_that_caps_its_offsets(fcs_bytes, save):
    content = fcs_bytes(VALUES, text=None, keywords={"$TOT": 9_000_000})
    path = save(content[:34] + b"99999999" + content[42:])
    with path.open("r+b") as file:
        file.truncate(len(content) - VALUES.nbytes + 12 * 9_000_000)
    (cloud,) = open_clouds([path], cofactor=0, markers=["CD3"])[1]
    assert cloud.source.n_events == 9_000_000
    assert_array_equal(cloud.source.stored(slice(0, 4), range(3)), VALUES)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"text": (0, -47), "header": (0, -47)}, r"\$TOT calls for 48 bytes"),  # FlowIO 25
        ({"keywords": {"$TOT": 3}}, r"\$TOT calls for 36 bytes"),
        ({"keywords": {"$TOT": 0}}, r"\$TOT is 0"),
        ({"keywords": {"$TOT": 10**15}}, r"\$TOT calls for"),
        ({"gap": 20, "text": (-8, -8)}, "HEADER and TEXT disagree"),
        ({"keywords": {"$MODE": "U"}}, "histograms"),
        ({"keywords": {"$BYTEORD": "1,1,2,2"}}, "BYTEORD"),
        ({"keywords": {"$P2B": 16}}, "channel 2"),
        ({"keywords": {"$P2B": None}}, r"\$P2B is missing"),
        ({"keywords": {"$PAR": 10**9}}, "the limit is 1 to 10000"),
    ],
    ids=str,
)
def test_faults_are_named(fcs, fault, message):
    with pytest.raises(ValueError, match=f"tube.fcs cannot be read as FCS: .*{message}"):
        stored(fcs(VALUES, **fault))


def test_no_events_is_an_error(fcs):
    for preprocess in True, False:
        with pytest.raises(ValueError, match=r"tube\.fcs is empty"):
            read_cloud(fcs(np.empty((0, 3))), preprocess=preprocess)


def test_oversized_keywords_are_refused_unread(save):
    path = save(f"FCS3.1    {58:8}{58 + MAX_TEXT_BYTES:8}" + f"{0:8}" * 4)
    with pytest.raises(ValueError, match="limit of 16 MiB"):
        stored(path)


def test_empty_values_and_doubled_delimiters(fcs):  # flowCore 125
    path = fcs(VALUES, ["CD3", "CD4", "CD8/CD19"], raw="$SRC//A//B/x/$COM//", keywords={"$SPILLOVER": SPILL})
    frame = linear(path)
    assert list(frame) == ["CD3", "CD4", "CD8/CD19"]
    assert_allclose(frame["CD4"], VALUES[:, 1] - 0.5 * VALUES[:, 0])


def test_keywords():
    assert parse_text(b"|$TOT|5||$PAR|3|") == {"$TOT": "5", "$PAR": "3"}
    assert parse_text(b"|$p1n| a |NAME|$FIL|$FIL|||x|||$CYT|last") == {
        "$P1N": "a", "NAME": "$FIL", "$FIL": "|x|", "$CYT": "last",
    }  # fmt: skip


def test_supplemental_keywords(fcs_bytes, save):
    supplement = f"/$SPILLOVER/{SPILL}/".encode()
    start = len(fcs_bytes(VALUES, keywords={"$BEGINSTEXT": "00000", "$ENDSTEXT": "00000"}))
    offsets = {"$BEGINSTEXT": f"{start:05}", "$ENDSTEXT": f"{start + len(supplement) - 1:05}"}
    assert linear(save(fcs_bytes(VALUES, keywords=offsets) + supplement))["CD4"][0] == -2.75


def test_integers_are_masked_and_scaled(fcs):
    keywords = {"$P1R": 1024, "$P1E": "4,0", "$P1G": 9, "$P2R": 1000, "$P2G": 4, "$P3G": 0}
    path = fcs([[256 + 0xFC00, 999 + 1024, 5], [512, 8, 65535]], kinds="I", bits=16, keywords=keywords)
    assert_array_equal(stored(path), [[256, 999, 5], [512, 8, 65535]])
    assert_allclose(linear(path), [[10, 249.75, 5], [100, 2, 65535]])
    for amplification in "4.0,0.5", "4,0,0,5":
        path = fcs([[256]], ["CD3"], kinds="I", bits=16, keywords={"$P1R": 1024, "$P1E": amplification})
        assert linear(path).to_numpy() == 5


def test_floats_are_neither_clipped_nor_exponentiated(fcs):  # premessa 51
    path = fcs([[0, 1], [40, 2], [900, 3]], ["CD3", "CD4"], keywords={"$P1R": 1, "$P2E": "4,1"})
    assert_array_equal(linear(path), [[0, 1], [40, 2], [900, 3]])


def test_fuller_of_two_copies_is_read_with_the_markers_of_the_other(fcs_bytes, save):
    full = np.array([[5000, 70_000], [9000, 1_000_000]])
    low = fcs_bytes(
        full // 1024, ["CD3", "CD4"], ["FL1 INT LIN", "FL2 INT LIN"], kinds="I", bits=16, version="2.0",
        keywords={"$DFC1TO2": "10.0", "$CYT": "Navios"}, chained=True,
    )  # fmt: skip
    path = save(low + fcs_bytes(full, ["", ""], ["FL1-A", "FL2-A"], kinds="I", version="3.0"), "tube.LMD")
    assert_array_equal(stored(path), full)
    assert linear(path).to_dict("list") == {"CD3": [5000, 9000], "CD4": [69_500, 999_100]}
    assert open_clouds([path])[1][0].acquisition["instrument"] == "Navios"


def test_different_samples_need_a_choice(fcs_bytes, save):
    wells = [fcs_bytes(VALUES + n, keywords={"$WELLID": f"A0{n}"}, chained=n < 3) for n in (1, 2, 3)]
    path = save(b"".join(wells))
    with pytest.raises(ValueError, match=r"3 data sets.*2 \(A02 4 events\).*--dataset"):
        stored(path)
    assert_array_equal(stored(path, dataset=3), VALUES + 3)
    for number, message in (4, "holds 3"), (0, "counted from 1"):
        with pytest.raises(ValueError, match=message):
            stored(path, dataset=number)


def test_every_truncation_is_refused(fcs_bytes, save):
    content = fcs_bytes(VALUES)
    path = save(content)
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"truncated|FCS header"):
            stored(path)


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize(
    "layout", [{}, {"kinds": "I", "bits": [16, 24, 32]}, {"text": None, "version": "2.0"}]
)
def test_corruption_gives_the_right_values_or_a_clear_error(fcs_bytes, save, rng, layout):
    values = rng.integers(1, 256, (30, 3))
    content = fcs_bytes(values, keywords={"$SPILLOVER": SPILL, "$P1G": "2.0", "$P3E": "4,1"}, **layout)
    path, data_start, outcomes = save(content), int(content[26:34]), set()
    # These say what the bytes mean, and nothing else in the file can contradict them.
    meanings = [content.index(name) for name in (b"$BYTEORD", b"$DATATYPE", b"$P1R", b"$P2R", b"$P3R")]
    tracemalloc.start()
    started = time.process_time()
    for _ in range(60):
        at, damaged = rng.integers(len(content)), bytearray(content)
        damaged[at] = rng.choice(list(b"0123456789 /,-\x00\xff")) if rng.random() < 0.8 else rng.integers(256)
        path.write_bytes(damaged)
        try:
            read = stored(path)
            assert read.shape == values.shape
            if at < data_start and not any(0 <= at - start < 17 for start in meanings):
                assert_array_equal(read, values)
            assert np.isfinite(read_cloud(path).to_numpy()).all()
            outcomes.add("read")
        except InputError as error:
            outcomes.add("refused" if "tube.fcs" in str(error) else str(error))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcomes == {"read", "refused"}
    assert peak < 20e6
    assert time.process_time() - started < 30


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
def test_mutated_instrument_files_give_a_result_or_an_input_error(shared, tmp_path):
    outcomes, rng, target = set(), np.random.default_rng(0), tmp_path / "mutated.fcs"
    for path in sorted(shared.glob("data/fcs*/*")):
        content = path.read_bytes()
        for _ in range(12 if len(content) < 600_000 and content.startswith(b"FCS") else 0):
            target.write_bytes(mutated(content, rng))
            try:
                (cloud,) = open_clouds([target])[1]
                assert np.isfinite(cloud.to_array()).all()
                assert cloud.quality().n_kept == cloud.n_rows
                outcomes.add("read")
            except InputError:
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def mutated(content, rng):
    """With some numbers made extreme, some bytes changed, and at times the end cut off."""
    damaged, text_end = bytearray(content), int(content[18:26])
    numbers = list(re.finditer(rb"(?<=\W)[\d.,]+(?=\W)", content[:text_end]))
    for _ in range(rng.integers(1, 4)):
        start, end = numbers[rng.integers(len(numbers))].span()
        extreme = rng.choice(
            [b"0", b"-1", b"9" * 12, b"1e308", b"1e-99", b"nan", b"*", b"7", b"\xc2\xb2", b"64"]
        )
        damaged[start:end] = extreme.ljust(end - start)[: end - start]
    for at in rng.integers(rng.choice([58, text_end, len(content)]), size=rng.choice([0, 1, 20])):
        damaged[at] = rng.integers(256)
    return damaged[: rng.integers(len(content))] if rng.random() < 0.1 else damaged
