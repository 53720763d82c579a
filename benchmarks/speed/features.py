"""Each feature at a usual size and at ten times it, through the library and through the command."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import ammd
from benchmarks import harness
from benchmarks.speed.cohorts import groups, simulated, write_files
from benchmarks.speed.commands import AMMD, run

N_SAMPLES, N_CELLS, WIDTH, N_ROWS = 24, 5000, 20, 10_000
SIZES = {"Usual": (1, 1), "Ten times the cells": (1, 10), "Ten times the samples": (10, 1)}


def design(n_samples, rng):
    numbers = np.arange(n_samples)
    return pd.DataFrame(
        {
            "file": [f"{number}.fcs" for number in numbers],
            "group": groups(n_samples),
            "arm": np.array(["a", "b", "c"])[numbers // 2 % 3],
            "pair": [f"p{number // 2}" for number in numbers],
            "run": np.array(["x", "y"])[numbers // 4 % 2],
            "age": rng.uniform(20, 80, n_samples).round(1),
            "days": rng.exponential(300, n_samples).round() + 1,
            "died": (rng.random(n_samples) < 0.7).astype(int),
        }
    )


# For each feature: the arguments of `compare_groups`, from the sheet, and those of the command.
DESIGNS = {
    "Two groups": (lambda sheet: {"groups": sheet["group"]}, "--group group"),
    "Three groups and their pairs": (lambda sheet: {"groups": sheet["arm"]}, "--group arm"),
    "Aligned batches and a covariate": (
        lambda sheet: {"groups": sheet["group"], "batches": sheet["run"], "covariates": sheet[["age"]]},
        "--group group --batch run --covariate age",
    ),
    "An interaction": (
        lambda sheet: {
            "design": sheet,
            "formula": "arm * group",
            "test": "arm:group",
            "subjects": sheet["pair"],
        },
        "--formula arm*group --test arm:group --subject pair",
    ),
    "Survival": (
        lambda sheet: {"groups": sheet["days"], "events": sheet["died"]},
        "--duration days --event died",
    ),
}
PARTS = "pvalue", "regions", "states", "slices", "cells", "pairs", "survival", "auc", "model", "marker_faults"


def cohorts(quick):
    for size, (more_samples, more_cells) in list(SIZES.items())[: 1 if quick else None]:
        [rng], n_samples = harness.generators(size, 1), N_SAMPLES * more_samples
        shape = (100, 3) if quick else (N_CELLS * more_cells, WIDTH)
        yield size, list(simulated(rng, n_samples, *shape, spike=0.02)), design(n_samples, rng)


def whole_study(clouds, **options):
    study = ammd.compare_groups(clouds, **options, rng=0)
    return [getattr(study, part) for part in PARTS]


def by_feature(times):
    return ({"Feature": name, **row} for name, row in pd.DataFrame(times).to_dict("index").items())


def speed_library(quick):
    times = {}
    for size, clouds, sheet in cohorts(quick):
        works = {name: partial(whole_study, clouds, **of(sheet)) for name, (of, _) in DESIGNS.items()}
        types = [np.where(cloud[:, 0] > 2, "high", "low") for cloud in clouds]
        works["Cell types"] = lambda clouds=clouds, sheet=sheet, types=types: (
            ammd.compare_groups(clouds, sheet["group"], cell_types=types, rng=0).populations
        )
        study = ammd.compare_groups(clouds, sheet["group"], rng=0)
        works["Enrichment of every cell"] = partial(study.enrichment, np.concatenate(clouds))
        works["Predicting every sample"] = partial(study.model.predict, clouds)
        times[size] = {name: harness.seconds(work, 1) for name, work in works.items()}
    yield from by_feature(times)


def speed_commands(quick):
    times = {}
    for size, clouds, sheet in cohorts(quick):
        with tempfile.TemporaryDirectory() as scratch:
            path, out = write_files(Path(scratch, "files"), clouds, compensated=True), Path(scratch, "out")
            sheet.to_csv(path, index=False)
            compare = [*AMMD, "compare", path, "--no-cache", "--out", out]
            lines = {name: [*compare, *flags.split()] for name, (_, flags) in DESIGNS.items()}
            lines["Two groups, with copies"] = [*lines["Two groups"], "--copies"]
            lines["`ammd predict`"] = [*AMMD, "predict", out, path]
            lines["`ammd inspect`"] = [*AMMD, "inspect", path, "--out", Path(scratch, "panel.csv")]
            chosen = list(lines)[-1:] if quick else lines
            times[size] = {name: harness.seconds(partial(run, *lines[name]), 1) for name in chosen}
    yield from by_feature(times)


def table(n_rows, rng):
    numbers = pd.DataFrame(rng.lognormal(size=(n_rows, 8)).round(3)).add_prefix("number ")
    categories = {f"category {k}": rng.choice(list("abcdefgh")[: 2 * k], n_rows) for k in range(1, 5)}
    return numbers.mask(rng.random(numbers.shape) < 0.02).assign(**categories)


def speed_tables(quick):
    """Two tables with eight numbers, four categories and gaps."""
    for n_rows in [200] if quick else [N_ROWS, 10 * N_ROWS]:
        tables = [table(n_rows, rng) for rng in harness.generators("tables", 2)]

        def in_library(tables=tables):
            result = ammd.two_sample_test(*tables, rng=0)
            return result.top_columns, result.effect_interval

        row = {"Rows in each": n_rows, "Library": harness.seconds(in_library, 1 if quick else 2)}
        with tempfile.TemporaryDirectory() as scratch:
            paths = [Path(scratch, name) for name in ("a.csv", "b.csv")]
            for own, path in zip(tables, paths, strict=True):
                own.to_csv(path, index=False)
            yield row if quick else row | {"Command": harness.seconds(partial(run, *AMMD, "test", *paths), 2)}


if __name__ == "__main__":
    harness.run(
        __doc__, speed_library=speed_library, speed_commands=speed_commands, speed_tables=speed_tables
    )
