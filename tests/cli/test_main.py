import subprocess
import sys

import numpy as np
import pytest

import ammd


def imported_by(*arguments):
    code = "import sys, ammd.cli\ntry: ammd.cli.main(sys.argv[1:])\nfinally: print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split())


def test_help_loads_no_numerical_library():
    assert not {"numpy", "numba", "pandas", "matplotlib"} & imported_by("--help")


def test_a_test_of_files_loads_no_slow_library(tmp_path, rng):
    for name in "ab":
        np.savetxt(
            tmp_path / f"{name}.csv", rng.normal(size=(50, 2)), delimiter=",", header="x,y", comments=""
        )
    assert not {"pandas", "sklearn", "matplotlib"} & imported_by(
        "test", tmp_path / "a.csv", tmp_path / "b.csv"
    )


def test_version(run):
    assert run("--version") == (0, f"ammd {ammd.__version__}\n", "")


@pytest.mark.parametrize("command", ["demo", "test", "compare", "predict"])
def test_each_command_has_help(run, command):
    result = run(command, "--help")
    assert result.status == 0
    assert f"ammd {command}" in result.out
    assert "<bool>" not in result.out + run("--help").out


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: int("x")])
def test_a_fault_of_ours_is_not_taken_for_a_difference_or_bad_input(run, monkeypatch, fault):
    monkeypatch.setattr("ammd.workflow.samples.compare_files", lambda *_, **__: fault())
    result = run("test", "a", "b", "--fail-at", 0.01)
    assert result.status == 70
    assert "Traceback" not in result.err


def test_a_name_cannot_send_commands_to_the_terminal(run):
    result = run("test", "\x1b[2J.csv", "[bold]b.csv")
    assert "\x1b" not in result.err
    assert "[bold]b.csv" in result.err
