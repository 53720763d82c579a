"""A study together with the files that it was made from, and how it is saved."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ammd import __version__
from ammd.io import annotate_anndata
from ammd.io.model import MODEL_NAME
from ammd.io.outputs import csv_text, json_text, results_folder
from ammd.wording import technical
from ammd.wording.answer import Answer, study_answer
from ammd.workflow import flags
from ammd.workflow.copies import write_copies
from ammd.workflow.model import save_model

if TYPE_CHECKING:
    from ammd.cohort.confounds import Confound
    from ammd.cohort.passes import Progress
    from ammd.cohort.study import Study
    from ammd.io import Cohort

REPORT_NAME = "report.html"
MAIN_FILES = (REPORT_NAME, "summary.json", "distances.csv", MODEL_NAME)

_WITNESS_TOP = 1000


def destination(folder: Path, source: Path | None, cohort: Cohort) -> AbstractContextManager[Path]:
    inputs = {source, *(cloud.path for cloud in cohort.clouds)}
    return results_folder(folder, names=MAIN_FILES, inputs=filter(None, inputs))


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `compare` returns. Print it for the answer; `study` has all the statistics."""

    study: Study
    cohort: Cohort
    source: Path | None  # None for data in memory
    sample_column: str | None
    seed: int | None
    confounds: list[Confound]
    suspect_regions: dict[int, str]
    simulated: bool = False

    def __repr__(self) -> str:
        return "\n".join([str(self.answer), *(f"Check: {flag}" for flag in self.flags)])

    @cached_property
    def answer(self) -> Answer:
        """The result in plain words."""
        unused = flags.possible_groups(self.cohort)
        answer = study_answer(self.study, unused=unused, suspect=self.suspect_regions)
        answer = replace(answer, notes=[note for note in answer.notes if note not in self.flags])
        return technical.led_by_confounds(answer, self.confounds, self.study.labels)

    @property
    def _group_column(self) -> str:
        return self.study.labels.name

    @property
    def pvalue(self) -> float | None:
        """The p-value of the group test, if there is one."""
        return self.study.pvalue

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """A Matplotlib figure; see `ammd.plot.plot_study` for the kinds."""
        return self.study.plot(kind, group_column=self._group_column, **options)

    @cached_property
    def flags(self) -> list[str]:
        """What to check before trusting the answer, gravest first."""
        suspects = flags.region_warnings(self.study, self.suspect_regions)
        return [
            *technical.confound_warnings(self.confounds, self.study.labels),
            *technical.fault_warnings(self.study.marker_faults),
            *suspects,
            *flags.file_warnings(self.cohort.clouds),
        ]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample: its design, its place on the map, its predictions and its quality."""
        study, clouds = self.study, self.cohort.clouds
        table = study.samples.rename_axis("sample").copy()
        table.insert(0, "file", [cloud.source.file_name for cloud in clouds])
        table.insert(1, "n_events", [cloud.quality().n_events for cloud in clouds])
        table.insert(2, "share_kept", [cloud.quality().share_kept for cloud in clouds])
        table[["map_1", "map_2"]] = study.network.coordinates
        if study.test:
            table["informative"], table["cells_tested"] = study.test.informative, study.test.cells_used
        if study.validation and study.validation.probabilities is not None:
            for group, values in study.validation.probabilities.items():
                table[f"probability_{group}"] = values.to_numpy()
        table["warnings"] = [" ".join(cloud.quality().warnings) for cloud in clouds]
        return table

    @cached_property
    def regions(self) -> pd.DataFrame:
        """The study's regions, with how each stands out on a viability, DNA or bead channel, if it does."""
        regions = self.study.regions
        return regions.assign(suspect=[self.suspect_regions.get(region, "") for region in regions.index])

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        study, test = self.study, self.study.test
        return {
            "version": __version__,
            "simulated": self.simulated,
            "answer": self.answer.headline,
            "pvalue": study.pvalue,
            "statistic": study.statistic,
            **{name: getattr(test, name, None) for name in ("smallest_pvalue", "exact", "effect_size")},
            "auc": study.auc,
            "auc_batches_held_out": study.batch_validation and study.batch_validation.auc,
            "n_samples": len(study.names),
            "n_cells": int(study.samples["n_cells"].sum()),
            "n_clusters": int(study.network.clusters.max()),
            "groups": list(study.levels),
            "case": study.case,
            "markers": list(study.markers),
            "top_markers": list(study.top_markers),
            "regions": self.regions.reset_index().to_dict("records"),
            "odd_samples": list(study.samples.index[study.samples["odd"]]),
            "flags": self.flags,
            "notes": [*self.cohort.notes, *study.notes],
            "settings": self._settings(),
            "panel": self.cohort.panel.to_dict(),
        }

    def _settings(self) -> dict[str, Any]:
        cohort = self.cohort
        design = {"group": cohort.groups, "subject": cohort.subjects, "batch": cohort.batches}
        return {
            **self.study.settings,
            "input": self.source and self.source.absolute().name,  # reports travel, and paths can name people
            "sample_column": self.sample_column,
            **{f"{role}_column": getattr(values, "name", None) for role, values in design.items()},
            "covariate_columns": [] if cohort.covariates is None else list(cohort.covariates),
            "seed": self.seed,
        }

    def annotate(self, adata: Any) -> None:
        """Put the results into the AnnData that was compared, in place.

        `obs` gets `ammd_region`, `ammd_region_name` and, with groups, `ammd_witness`, scaled to lie within
        about 1,000 of 0. `obsm["ammd_map"]` gets the place of each cell's sample on the map, and
        `uns["ammd"]` the p-value and the tables. Cells are found by name, so `adata` may have been sorted
        or cut since.
        """
        clouds, study = self.cohort.clouds, self.study
        annotate_anndata(adata, clouds, self._cell_results, uns=self._unstructured())
        adata.obs["ammd_region_name"] = adata.obs["ammd_region"].map(study.regions["name"]).astype("category")
        adata.obs["ammd_region"] = pd.Categorical(
            adata.obs["ammd_region"].where(lambda n: n > 0), study.regions.index
        )
        known = clouds[0].source.whole.obs_names  # type: ignore[attr-defined]
        places = np.full((len(known), 2), np.nan)
        for cloud, place in zip(clouds, study.network.coordinates, strict=True):
            places[cloud.source.positions(slice(0, cloud.source.n_events))] = place
        adata.obsm["ammd_map"] = pd.DataFrame(places, known).reindex(adata.obs_names).to_numpy()

    def _cell_results(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        study = self.study
        regions = {"region": study.region_of(cells)}
        if (usual := study.cells.witness) is None:
            return regions
        # The witness's own values are tiny, and would fall in one bin of a cytometry program's axis.
        return {"witness": study.witness(cells) * (_WITNESS_TOP / (np.abs(usual).max() or 1))} | regions

    def _unstructured(self) -> dict[str, Any]:
        summary = self.summary()
        kept = ("version", "answer", "pvalue", "auc", "case", "markers", "top_markers", "flags")
        # HDF5 takes a slash in a column's name for a path.
        samples = self.samples.rename(columns=lambda name: name.replace("/", "_"))
        return {name: summary[name] for name in kept if summary[name] not in (None, [])} | {
            "samples": samples,
            "regions": self.regions.rename(index=str),
            "distances": np.asarray(self.study.distances),
            "region_shares": self.study.region_shares.to_numpy(),
        }

    def save(self, folder: str | PathLike[str], *, copies: bool = False) -> None:
        """Write the report, the summary, the tables, the figures and the model, all of them or none.

        They replace ammd's earlier results in `folder`; no other file is touched. With `copies`, each input
        file is also copied, with every cell's witness and region added.
        """
        with destination(Path(folder), self.source, self.cohort) as empty:
            self.write(empty, copies=copies)

    def write(self, empty: Path, *, copies: bool = False, progress: Progress | None = None) -> None:
        """Fill a folder that `destination` has handed out."""
        from ammd.report.cohort import study_report  # Matplotlib is slow to import

        study, cohort = self.study, self.cohort
        page, figures = study_report(
            study,
            self.answer,
            samples=self.samples,
            regions=self.regions,
            flags=self.flags,
            reading=[*cohort.panel.describe(), *cohort.notes, *flags.shares_kept(cohort.clouds)],
            settings=self._settings(),
            simulated=self.simulated,
            progress=progress,
        )
        tables = {
            "distances": study.distances.rename_axis("sample"),
            "tables/samples": self.samples,
            "tables/regions": self.regions,
            "tables/region_shares": study.region_shares.rename_axis("sample").add_prefix("region_"),
            "tables/region_profiles": study.region_profiles.rename_axis("region"),
        }
        if study.marker_ranking is not None:
            tables["tables/markers"] = study.marker_ranking.rename_axis("marker").to_frame("share")
        files = {REPORT_NAME: page, "summary.json": json_text(self.summary()) + "\n"}
        files |= {f"{name}.csv": csv_text(table, index=True) for name, table in tables.items()}
        files |= {f"figures/{name}.svg": svg for name, svg in figures.items()}
        for name, text in files.items():
            (empty / name).parent.mkdir(exist_ok=True)
            (empty / name).write_bytes(text.encode())
        save_model(empty / MODEL_NAME, study.model, cohort.panel, self.sample_column)
        if copies:
            write_copies(empty / "copies", cohort.clouds, self._cell_results, self._unstructured(), progress)
