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
from ammd.report.cohort import study_report
from ammd.wording import technical
from ammd.wording.answer import Answer, study_answer
from ammd.words import ALPHA
from ammd.workflow import flags
from ammd.workflow.copies import write_copies
from ammd.workflow.gatingml import GATES_NAME, gating_files
from ammd.workflow.genes import gene_table
from ammd.workflow.model import save_model

if TYPE_CHECKING:
    from ammd.cohort.embedding.passes import Progress
    from ammd.cohort.study import Study
    from ammd.cohort.technical.confounds import Confound
    from ammd.io import Cohort

_TABLES = (
    "samples",
    "regions",
    "region_shares",
    "region_profiles",
    "markers",
    "states",
    "slices",
    "populations",
    "population_shares",
    "genes",
    "variability",
    "pairs",
    "survival",
    "alignment",
)

REPORT_NAME = "report.html"
MAIN_FILES = (
    REPORT_NAME,
    "summary.json",
    "distances.csv",
    MODEL_NAME,
    GATES_NAME,
    *(f"tables/{name}.csv" for name in _TABLES),
)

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
        answer = study_answer(self.study, unused=unused, suspect=self.suspect_regions, genes=self.genes)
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
        if (validation := study.validation) is not None and validation.probabilities is not None:
            table = table.join(validation.probabilities.add_prefix("probability_"))
        elif validation is not None:
            table["held_out_prediction"] = validation.predictions
        warnings = {cloud.name: list(cloud.quality().warnings) for cloud in clouds}
        for fault in study.marker_faults:
            warnings[fault.sample].append(technical.fault_warning(fault))
        table["warnings"] = [" ".join(own) for own in warnings.values()]
        return table

    @cached_property
    def regions(self) -> pd.DataFrame:
        """The study's regions, with how each stands out on a viability, DNA or bead channel, if it does."""
        regions = self.study.regions
        return regions.assign(suspect=[self.suspect_regions.get(region, "") for region in regions.index])

    @cached_property
    def genes(self) -> pd.DataFrame | None:
        """The genes behind the leading regions, where the columns are components of an AnnData."""
        return gene_table(self.study, self.cohort.clouds, np.random.default_rng(self.seed or 0))

    def gating_ml(self) -> dict[str, str]:
        """The regions as Gating-ML, by file name: one for each set of detectors and aligned batch."""
        return gating_files(self.study, self.cohort.clouds)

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
            "auc_interval": None if study.validation is None else list(study.validation.auc_interval),
            "auc_batches_held_out": None if study.batch_validation is None else study.batch_validation.auc,
            "n_samples": len(study.names),
            "n_cells": int(study.samples["n_cells"].sum()),
            "n_clusters": int(study.network.clusters.max()),
            "groups": list(study.levels),
            "case": study.case,
            "markers": list(study.markers),
            "top_markers": list(study.top_markers),
            "regions": self.regions.reset_index().to_dict("records"),
            "states": _significant(study.states),
            "populations": None
            if study.populations is None
            else study.populations.reset_index().to_dict("records"),
            "detectable_fold_change": study.detectable_fold_change,
            "odd_samples": list(study.samples.index[study.samples["odd"]]),
            "flags": self.flags,
            "notes": [*self.cohort.notes, *study.notes],
            "settings": self._settings(),
            "panel": self.cohort.panel.to_dict(fitted=False),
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

        `obs` gets `ammd_region` and `ammd_region_name`, missing for a cell in no region. With groups
        it also gets `ammd_enrichment`, and `ammd_witness`, scaled to lie within about 1,000 of 0.
        `obsm["ammd_map"]` gets the place of each cell's sample on the map, and `uns["ammd"]` the p-value and
        the tables. Cells are found by name, so `adata` may have been sorted or cut since.
        """
        study = self.study
        annotate_anndata(
            adata,
            self.cohort.clouds,
            self._cell_results,
            uns=self._unstructured(),
            per_sample={"map": study.network.coordinates},
            align=study.alignment.cells if study.alignment else None,
        )
        codes = adata.obs["ammd_region"].to_numpy() - 1
        adata.obs["ammd_region"] = pd.Categorical.from_codes(codes, list(study.regions.index))
        adata.obs["ammd_region_name"] = pd.Categorical.from_codes(codes, list(study.regions["name"]))

    def _cell_results(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        study, results = self.study, {}
        if (usual := study.cells.witness) is not None:
            # The witness's own values are tiny, and would fall in one bin of a cytometry program's axis.
            results["witness"] = study.witness(cells) * (_WITNESS_TOP / (np.abs(usual).max() or 1))
        results["region"] = study.region_of(cells)
        if study.test is not None:
            results["enrichment"] = study.enrichment(cells)
        return results

    def _tables(self) -> dict[str, pd.DataFrame]:
        """Those of `_TABLES` that this study has. An index with a name is a column of the table."""
        study, ranking, type_shares = self.study, self.study.marker_ranking, self.study.population_shares
        tables = {
            "samples": self.samples,
            "regions": self.regions,
            "region_shares": study.region_shares.rename_axis("sample").add_prefix("region_"),
            "region_profiles": study.region_profiles,
            "markers": None if ranking is None else ranking.rename_axis("marker").to_frame("share"),
            "states": study.states,
            "slices": study.slices,
            "populations": study.populations,
            "population_shares": None if type_shares is None else type_shares.rename_axis("sample"),
            "genes": self.genes,
            "variability": study.variability,
            "pairs": study.pairs if study.has_pairs else None,
            "survival": study.survival,
            "alignment": None if study.alignment is None else study.alignment.table,
        }
        return {name: table for name, table in tables.items() if table is not None}

    def _unstructured(self) -> dict[str, Any]:
        summary = self.summary()
        kept = ("version", "answer", "pvalue", "auc", "case", "markers", "top_markers", "flags")
        # HDF5 takes a slash in a column's name for a path.
        samples = self.samples.rename(columns=lambda name: name.replace("/", "_"))
        further = {"states": self.study.states, "populations": self.study.populations, "genes": self.genes}
        return {
            **{name: summary[name] for name in kept if summary[name] not in (None, [])},
            **{
                name: table.rename(index=str)
                for name, table in further.items()
                if table is not None and len(table)
            },
            "samples": samples,
            "regions": self.regions.rename(index=str),
            "distances": np.asarray(self.study.distances),
            "region_shares": self.study.region_shares.to_numpy(),
        }

    def report(self) -> str:
        """The text of `report.html`."""
        cohort = self.cohort
        return study_report(
            self.study,
            self.answer,
            samples=self.samples,
            regions=self.regions,
            flags=self.flags,
            reading=[*cohort.panel.describe(), *cohort.notes, *flags.shares_kept(cohort.clouds)],
            settings=self._settings(),
            simulated=self.simulated,
            genes=self.genes,
            umap=self._umap(),
        )

    def _umap(self) -> np.ndarray | None:
        """The places of `study.cells` on an AnnData's own map. Several files' maps would not agree."""
        cells, clouds = self.study.cells, self.cohort.clouds
        if any(cloud.source.whole is not clouds[0].source.whole for cloud in clouds):
            return None
        places = np.empty((len(cells.rows), 2))
        for position, cloud in enumerate(clouds):
            own = cells.samples == position
            if (found := cloud.coordinates(cells.rows[own])) is None or found.shape[1] < 2:
                return None
            places[own] = found[:, :2]
        return places

    def save(self, folder: str | PathLike[str], *, copies: bool = False, figures: bool = False) -> None:
        """Write the report, the summary, the tables and the model, all of them or none.

        They replace ammd's earlier results in `folder`; no other file is touched. With `copies`, each input
        file is also copied, with every cell's region, enrichment and witness added. With `figures`, the
        figures are written as SVG files.
        """
        with destination(Path(folder), self.source, self.cohort) as empty:
            self.write(empty, copies=copies, figures=figures)

    def write(
        self, empty: Path, *, copies: bool = False, figures: bool = False, progress: Progress | None = None
    ) -> None:
        """Fill a folder that `destination` has handed out."""
        study, cohort = self.study, self.cohort
        files = {REPORT_NAME: self.report(), "summary.json": json_text(self.summary()) + "\n"}
        files["distances.csv"] = csv_text(pd.DataFrame(study.distances).rename_axis("sample"), index=True)
        for name, table in self._tables().items():
            files[f"tables/{name}.csv"] = csv_text(table, index=any(table.index.names))
        if cohort.panel.cytometry or any(cloud.is_fcs for cloud in cohort.clouds):
            files |= self.gating_ml()
        if figures:
            from ammd.plot import study_figures  # Matplotlib is slow to import

            files |= {f"figures/{name}.svg": svg for name, svg in study_figures(study).items()}
        for name, text in files.items():
            (empty / name).parent.mkdir(exist_ok=True)
            (empty / name).write_bytes(text.encode())
        save_model(empty / MODEL_NAME, study.model, cohort.panel, self.sample_column)
        if copies:
            align = study.alignment.cells if study.alignment else None
            uns = self._unstructured()
            write_copies(empty / "copies", cohort.clouds, self._cell_results, uns, progress, align=align)


def _significant(table: pd.DataFrame | None) -> list[dict[str, Any]]:
    return [] if table is None else table[table["pvalue_adjusted"] <= ALPHA].to_dict("records")
