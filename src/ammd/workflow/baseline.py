"""A baseline: rows that are summed up once, and against which any number of samples are then judged."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.frames import Layout, as_tables
from ammd.data.shuffle import Seed, generator
from ammd.errors import InputError
from ammd.rows.baseline.fitting import fit
from ammd.rows.baseline.hits import arrange
from ammd.rows.baseline.judging import Sample, column_scores, judge, look_closer
from ammd.rows.baseline.labels import Labels, dates_in, labels_of, without_columns
from ammd.rows.baseline.result import BaselineResult, Witness
from ammd.rows.baseline.stored import Stored
from ammd.rows.memory import looks_like_series
from ammd.stats.multiplicity import false_discovery_rates
from ammd.wording import screen as wording
from ammd.words import ALPHA

if TYPE_CHECKING:
    import pandas as pd

    from ammd.io import Panel

_NAME = "the baseline"


class Screen(NamedTuple):
    table: pd.DataFrame
    shifts: pd.DataFrame  # samples by columns of numbers, in the baseline's standard deviations


class Baseline:
    """Rows to compare many samples with: a control, or ordinary days. It is fitted once, and can be saved.

    Without `units`, the null hypothesis is that a sample's rows and the baseline's are independent draws
    from one distribution. With them, it is that the sample is one more such unit.

    Parameters
    ----------
    rows : array, list or DataFrame
        At least 30 rows. A DataFrame may have categories and gaps.
    units : a label for each row, or the name of a column, optional
        Each row's day, well or control guide. There must be at least 4, and 20 or more are better.
    strata : a label for each row, or the name of a column, optional
        Each row's replicate or batch. A sample's rows are compared only with those of their own stratum.
    rng : numpy.random.Generator or int, optional
        It settles the fit. After that, the same sample always gets the same answer.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> baseline = Baseline(rng.normal(size=(2000, 4)), rng=0)
    >>> samples = {"same": rng.normal(size=(100, 4)), "moved": rng.normal([0, 0, 1, 0], size=(100, 4))}
    >>> table = baseline.screen(samples)
    >>> table.index[table.pvalue_adjusted < 1e-6].tolist(), table.top_columns["moved"]
    (['moved'], 'column 2')
    """

    def __init__(self, rows: Any, *, units: Any = None, strata: Any = None, rng: Seed = None) -> None:
        rng, named = generator(rng), {"unit": units, "stratum": strata}
        named = {role: name for role, name in named.items() if isinstance(name, str)}
        given = [labels_of(rows, units, "units", _NAME), labels_of(rows, strata, "strata", _NAME)]
        [cloud] = as_tables({_NAME: without_columns(rows, named.values())})
        by_unit, by_stratum = (
            Labels.of(own, cloud, what) for own, what in zip(given, ("units", "strata"), strict=True)
        )
        if units is None and looks_like_series(cloud):
            warnings.warn(wording.LIKE_SERIES, stacklevel=2)
        layout = Layout.of([cloud])
        layout = replace(layout, left_out={**layout.left_out, **{name: role for role, name in named.items()}})
        self._stored = Stored(
            fit(cloud, by_unit, by_stratum, rng),
            layout,
            cloud.n_rows,
            0 if by_unit is None else len(by_unit.names),
            () if by_stratum is None else by_stratum.names,
            named.get("unit"),
            named.get("stratum"),
            int(rng.integers(1 << 62)),
        )
        self.panel = _panel_of(rows)  # how its files were read, so that new ones can be read alike

    @property
    def null(self) -> Literal["rows", "units"]:
        """What samples are judged against: the chance variation of rows, or that between units."""
        return "units" if self.n_units else "rows"

    @property
    def n_rows(self) -> int:
        return self._stored.n_rows

    @property
    def n_units(self) -> int:
        """0 if the baseline has none."""
        return self._stored.n_units

    @property
    def strata(self) -> tuple[str, ...]:
        return self._stored.strata

    @property
    def unit_column(self) -> str | None:
        return self._stored.unit_column

    @property
    def layout(self) -> Layout:
        """The columns that are compared, with their kinds, and those that were left out."""
        return self._stored.layout

    @property
    def columns(self) -> tuple[str, ...]:
        names = self.layout.columns or [f"column {index}" for index in range(self.layout.n_columns)]
        return tuple(map(str, names))

    def test(self, sample: Any, *, strata: Any = None) -> BaselineResult:
        """Test one sample.

        If the baseline has strata, `strata` gives the sample's own, or one for each of its rows. It is not
        needed if the baseline's were in a column that the sample has too.
        """
        fitted, matched = self._stored.fitted, self._matched(sample, "the sample", strata)
        verdict = judge(fitted, [matched])
        closer, (size, low, high) = look_closer(fitted, matched, verdict), verdict.sizes[0].tolist()
        return BaselineResult(
            statistic=closer.statistic,
            pvalue=float(verdict.pvalues[0]),
            null_distribution=closer.null_distribution,
            null=self.null,
            distance=float(verdict.distances[0]),
            effect_size=size,
            effect_interval=(low, high),
            scale=closer.scale,
            names=(matched.cloud.name, _NAME),
            sizes=(matched.cloud.n_rows, self.n_rows),
            columns=self.columns,
            column_scores=column_scores(fitted, verdict.deviates)[0],
            notes=wording.notes(self),
            _witness=Witness(self.layout, fitted.features, closer.slopes, closer.middle),
        )

    def screen(
        self, samples: Mapping[Any, Any] | Sequence[Any], *, strata: Mapping[Any, Any] | None = None
    ) -> pd.DataFrame:
        """Test each sample of a dict or list, and give a DataFrame with a row for each, in the same order.

        `strata` maps each sample's name to what `test` takes. The manual's page on screens explains the
        columns. Only `pvalue_adjusted`, the false discovery rate, and the hits' `cluster` and map depend
        on the other samples. `attrs["null"]` says which null was used.
        """
        return self.screen_with_shifts(samples, strata=strata).table

    def screen_with_shifts(
        self, samples: Mapping[Any, Any] | Sequence[Any], *, strata: Mapping[Any, Any] | None = None
    ) -> Screen:
        """The `table` that `screen` gives, and how far each column's centre `shifts` in each sample."""
        import pandas as pd

        named, fitted = _named(samples), self._stored.fitted
        if strata is not None and not isinstance(strata, Mapping | pd.Series):
            raise InputError(
                "strata must be a dict from each sample's name to its stratum, or to its rows' own."
            )
        given = {} if strata is None else strata
        matched = (self._matched(own, str(name), given.get(name)) for name, own in named.items())
        verdicts = judge(fitted, matched, ALPHA)
        adjusted = false_discovery_rates(verdicts.pvalues)
        hits, shown = adjusted <= ALPHA, verdicts.pvalues <= ALPHA
        clusters, places = np.zeros(len(hits), int), np.full((len(hits), 2), np.nan)
        clusters[hits], places[hits] = arrange(verdicts.deviates[hits[shown]], generator(self._stored.seed))
        top, columns = np.full(len(hits), "", object), self.columns
        top[shown] = [
            ", ".join(wording.leading(columns, own)) for own in column_scores(fitted, verdicts.deviates)
        ]
        index = pd.Index(list(named), name="sample", tupleize_cols=False)
        table = pd.DataFrame(
            {
                "n_rows": verdicts.n_rows,
                "distance": verdicts.distances,
                **dict(
                    zip(("effect_size", "effect_size_low", "effect_size_high"), verdicts.sizes.T, strict=True)
                ),
                "pvalue": verdicts.pvalues,
                "pvalue_adjusted": adjusted,
                "top_columns": top,
                "cluster": clusters,
                "map_1": places[:, 0],
                "map_2": places[:, 1],
            },
            index,
        )
        if (dates := dates_in(list(named))) is not None:
            table["date"] = dates
        table.attrs["null"] = self.null
        varying = fitted.features.fitted.coordinates.varying
        return Screen(
            table, pd.DataFrame(verdicts.shifts[:, varying], index, [columns[at] for at in varying])
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, which `load` and `ammd screen` read. Only an earlier baseline is ever replaced."""
        from ammd.workflow.baseline_file import write_baseline

        write_baseline(Path(path), self._stored, self.panel)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Baseline:
        """Read a saved baseline, which gives the answers that it gave before. Reading it runs no code."""
        from ammd.workflow.baseline_file import read_baseline

        baseline = cls.__new__(cls)
        baseline._stored, baseline.panel = read_baseline(Path(path))
        return baseline

    def __repr__(self) -> str:
        return f"Baseline(n_rows={self.n_rows}, n_columns={len(self.columns)}, null={self.null!r})"

    def __str__(self) -> str:
        return wording.describe_baseline(self)

    def _matched(self, sample: Any, name: str, strata: Any) -> Sample:
        cloud, column = self.layout.match(sample, name, _NAME), self._stored.stratum_column
        if not self.strata:
            if strata is not None:
                raise InputError(f"Strata were given for {name}, but the baseline has none.")
            return Sample(cloud, np.array([cloud.n_rows]))
        if strata is None and column is None:
            raise InputError(f"The baseline has strata, so give those of {name} with strata=.")
        if strata is None or (isinstance(strata, str) and strata == column):
            strata = labels_of(sample, column, "strata", name)
        labels = Labels.of(np.full(cloud.n_rows, strata) if np.ndim(strata) == 0 else strata, cloud, "strata")
        assert labels is not None
        return Sample(cloud, labels.counts_among(self.strata, name))


def _named(samples: Mapping[Any, Any] | Sequence[Any]) -> Mapping[Hashable, Any]:
    if isinstance(samples, list | tuple) or (isinstance(samples, np.ndarray) and samples.ndim == 3):
        samples = dict(enumerate(samples))
    if not isinstance(samples, Mapping):
        raise InputError(
            "Give a dict or list of samples. For one sample use `test`, and to split a long table use "
            "dict(list(table.groupby(column)))."
        )
    if not samples:
        raise InputError("No samples were given.")
    return samples


def _panel_of(rows: Any) -> Panel | None:
    if isinstance(rows, Cloud):
        return getattr(rows, "panel", None)
    attributes = getattr(rows, "attrs", None)  # where `read_clouds` leaves it
    panel = attributes.get("panel") if isinstance(attributes, dict) else None
    return panel if getattr(panel, "markers", None) == tuple(getattr(rows, "columns", ())) else None
