import csv
import errno
import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ammd.errors import InputError
from ammd.io.outputs import MANIFEST, csv_text, json_text, results_folder, write_file

FIRST = {"report.html": "one", "figures/roc.svg": "one", "tables/regions.csv": "one"}
SECOND = {"report.html": "two", "figures/map.svg": "two"}


def run(folder, files, error=None, **options):
    with results_folder(folder, **options) as new:
        for name, text in files.items():
            (new / name).parent.mkdir(exist_ok=True)
            (new / name).write_text(text)
        if error:
            raise error


def contents(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_a_rerun_removes_stale_results_and_keeps_other_files(tmp_path):
    run(tmp_path, FIRST)
    (tmp_path / "figures/mine.svg").write_text("mine")
    run(tmp_path, SECOND)
    assert contents(tmp_path) == SECOND | {"figures/mine.svg": "mine"}
    assert not (tmp_path / "tables").exists()


def test_a_failed_run_leaves_earlier_results_whole(tmp_path):
    run(tmp_path, FIRST)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, SECOND, KeyboardInterrupt)
    assert contents(tmp_path) == FIRST


def test_a_failed_first_run_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out", FIRST, KeyboardInterrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("after_the_move", [False, True])
@pytest.mark.parametrize("step", range(1 + len(FIRST) + len(SECOND)))
def test_an_interruption_at_any_move_restores_earlier_results(tmp_path, monkeypatch, step, after_the_move):
    run(tmp_path, FIRST)
    replace, calls = Path.replace, iter(range(100))

    def interrupted(source, target):
        if next(calls) != step:
            return replace(source, target)
        if after_the_move:
            replace(source, target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, SECOND)
    assert contents(tmp_path) == FIRST
    run(tmp_path, SECOND)
    assert contents(tmp_path) == SECOND


@pytest.mark.parametrize("earlier", [{}, FIRST])
def test_a_foreign_or_edited_file_is_never_overwritten(tmp_path, earlier):
    run(tmp_path, earlier)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(ValueError, match=r"did not write.*report\.html"):
        run(tmp_path, SECOND)
    with pytest.raises(ValueError, match=r"report\.html"):
        run(tmp_path, SECOND, AssertionError("the refusal must come before the work"), names=["report.html"])
    assert contents(tmp_path) == earlier | {"report.html": "mine"}


def test_an_edited_result_is_refused_before_the_work(tmp_path):
    run(tmp_path, FIRST)
    (tmp_path / "tables/regions.csv").write_text("annotated")
    with pytest.raises(InputError, match=r"changed since.*tables/regions\.csv"):
        run(tmp_path, SECOND, AssertionError("the refusal must come before the work"))
    assert contents(tmp_path) == FIRST | {"tables/regions.csv": "annotated"}


def test_runs_in_one_folder_take_turns(tmp_path):
    runs = [{"report.html": f"run {n}", f"figures/{n}.svg": f"run {n}"} for n in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(partial(run, tmp_path / "out"), runs * 2))
    assert contents(tmp_path / "out") in runs
    run(tmp_path / "out", SECOND)
    assert contents(tmp_path / "out") == SECOND


def test_the_next_run_clears_up_after_a_killed_one(tmp_path):
    script = (
        "import os, pathlib, sys; from ammd.io.outputs import results_folder\n"
        "with results_folder(pathlib.Path(sys.argv[1])) as new: (new / 'half').write_text('x'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert list(tmp_path.rglob("half"))
    run(tmp_path, SECOND)
    assert sorted(path.name for path in tmp_path.iterdir()) == [MANIFEST, "figures", "report.html"]


def test_a_write_that_fails_names_its_file(tmp_path):
    with pytest.raises(InputError, match=r"Cannot write .*out.report\.html: File too large"):
        run(tmp_path / "out", {"report.html": "half"}, OSError(errno.EFBIG, "File too large"))


def test_an_earlier_result_that_is_now_an_input_is_protected(tmp_path):
    run(tmp_path, FIRST)
    with pytest.raises(ValueError, match="would replace"):
        run(tmp_path, SECOND, inputs=[tmp_path / "figures/../tables/regions.csv"])
    assert contents(tmp_path) == FIRST


def test_a_file_in_place_of_a_folder_is_refused(tmp_path):
    (tmp_path / "figures").write_text("mine")
    with pytest.raises(ValueError, match="figures"):
        run(tmp_path, FIRST)
    with pytest.raises(ValueError, match="is a file"):
        run(tmp_path / "figures", FIRST)
    assert contents(tmp_path) == {"figures": "mine"}


def test_a_damaged_manifest_is_named(tmp_path):
    (tmp_path / MANIFEST).write_text("{")
    with pytest.raises(ValueError, match="damaged"):
        run(tmp_path, FIRST)


def test_write_file_replaces_only_its_own(tmp_path):
    path = tmp_path / "page.html"
    for text in "ours 1", "ours 2", "theirs":
        write_file(path, text, is_ours=lambda old: old.startswith(b"ours"))
    with pytest.raises(ValueError, match="did not write"):
        write_file(path, "ours 3", is_ours=lambda old: old.startswith(b"ours"))
    assert contents(tmp_path) == {"page.html": "theirs"}


def test_formulas_stay_text_and_numbers_stay_numbers():
    names = ["=1+1", "@x", "-/-", " +A1", "-1", "007", 'a,"b"\r=c']
    table = pd.DataFrame({"=name": names, "value": [-0.5] * 6 + [np.nan]}, index=names)
    header, *rows = csv.reader(io.StringIO(csv_text(table, index=True), newline=""))
    safe = ["'=1+1", "'@x", "'-/-", "' +A1", *names[4:]]
    assert header == ["", "'=name", "value"]
    assert [list(column) for column in zip(*rows, strict=True)] == [safe, safe, ["-0.5"] * 6 + [""]]


def test_a_matrix_is_written_like_any_table():
    table = pd.DataFrame([[1 / 3, np.nan], [-1e-20, np.inf]], ["=nan", "a,b"], ["x", "y"])
    assert csv_text(table, index=True) == csv_text(table.astype(object), index=True)


def test_json_is_strict():
    text = json_text({"a": np.float32("nan"), "b": np.array([1, np.inf]), 3: (np.int64(2), Path("x"))})
    assert json.loads(text) == {"a": None, "b": [1, None], "3": [2, "x"]}
