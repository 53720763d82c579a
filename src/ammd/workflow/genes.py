"""The genes behind each region, where the columns are components of an AnnData.

Every comparison is of the samples' mean expression, so that the unit is the subject and never the cell.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ammd.cohort.populations.genes import Expression, changed_genes, marker_genes
from ammd.io.source import evenly_spaced
from ammd.words import ALPHA

if TYPE_CHECKING:
    from ammd.cohort.study import Study
    from ammd.io import FileCloud

_MOST_REGIONS = 5
_CELLS, _CELLS_OF_A_SAMPLE = 10_000, 50  # of each set of cells that are read
_SURROUNDINGS, _WIDEST = 4, 0.6  # so many times a region's cells surround it, but at most this share of all


def gene_table(study: Study, clouds: Sequence[FileCloud], rng: np.random.Generator) -> pd.DataFrame | None:
    """For each leading region: the genes that change in and around it, and then those that mark it."""
    genes, regions = clouds[0].genes, study.regions
    if not genes or regions.empty or any(cloud.genes != genes for cloud in clouds):
        return None
    if study.test is not None:
        found = (regions["pvalue_adjusted"] <= ALPHA) & ~regions["diluted"]
        regions = regions[found].head(_MOST_REGIONS) if found.any() else regions.head(1)
    numbers = list(regions.index)
    sets = _sum_expression(study, clouds, numbers)
    parts = []
    for index, number in enumerate(numbers):
        inside, outside, around = (Expression(*(part[:, index, kind] for part in sets)) for kind in range(3))
        tables = [marker_genes(inside, outside, study.labels.subjects)]
        if study.design is not None and study.test is not None:
            case = study.levels.index(study.case) if study.levels else 0
            tables.insert(0, changed_genes(around, study.design, case, rng))
        parts.append(pd.concat(tables).assign(region=number))
    table = pd.concat(parts)
    table["gene"] = np.array(genes)[table.index]
    columns = ["region", "gene", "kind", "log2_fold_change", "pvalue_adjusted", "subjects_agreeing"]
    return table.reindex(columns=columns).reset_index(drop=True)


def _sum_expression(study: Study, clouds: Sequence[FileCloud], numbers: list[int]) -> Expression:
    """Over the cells inside, outside and around each region, with shape (K, regions, 3, ...)."""
    points, centres = study.cells.points, study.region_profiles.loc[numbers].to_numpy()
    shares = np.minimum(_SURROUNDINGS * study.regions.loc[numbers, "share"].to_numpy(), _WIDEST)
    reaches = [
        np.quantile(np.square(points - at).sum(axis=1), share)
        for at, share in zip(centres, shares, strict=True)
    ]
    most, samples = max(_CELLS // len(clouds), _CELLS_OF_A_SAMPLE), []

    def sets_of(cells: np.ndarray) -> np.ndarray:
        sets = []
        for number, centre, reach in zip(numbers, centres, reaches, strict=True):
            inside = study.gates[number].contains(cells)
            sets += [inside, ~inside, inside | (np.square(cells - centre).sum(axis=1) <= reach)]
        return np.array(sets)

    for cloud in clouds:
        chunks = (
            study.alignment.cells(cloud.name, chunk) if study.alignment else chunk for chunk in cloud.chunks()
        )
        sets = np.hstack(list(map(sets_of, chunks)))
        for members in sets:
            rows = np.flatnonzero(members)
            if len(rows) > most:
                members[np.delete(rows, evenly_spaced(len(rows), most))] = False
        rows, start = np.flatnonzero(sets.any(axis=0)), 0
        sums, squares = np.zeros((2, len(sets), len(cloud.genes)), np.float32)
        for values in cloud.expression(rows):
            weights = sets[:, rows[start : start + len(values)]].astype(np.float32)
            sums += weights @ values
            squares += weights @ np.square(values)
            start += len(values)
        samples.append((sets.sum(axis=1)[:, None], sums, squares))
    parts = (np.array(part).reshape(len(clouds), len(numbers), 3, -1) for part in zip(*samples, strict=True))
    return Expression(*parts)
