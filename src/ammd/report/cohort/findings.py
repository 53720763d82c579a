"""What differs: regions with their gates, the user's cell types, and genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ammd.geometry.gates.rules import Box
from ammd.plot.content import findings
from ammd.plot.content.cells import Step, gate_steps, of_type, region_names
from ammd.report import tables
from ammd.report.packing import Json, packed_bits, record
from ammd.report.parts import Part
from ammd.report.points import menus
from ammd.words import percent

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.study import Study
    from ammd.plot.content.points import Points
    from ammd.plot.content.samples import Side

_GENE_KINDS = {"change": "differs between the groups", "marker": "marks the region"}
_ELLIPSOID = "An ellipsoid in all the markers. Its cells are in colour; others lie in front of it or behind."


def regions_part(study: Study, regions: pd.DataFrame, points: Points, sides: list[Side]) -> Part:
    if regions.empty:
        return {}
    names, shares = region_names(study), study.region_shares
    steps = {number: gate_steps(study, points, number) for number in regions.index}
    gates = []
    for number, change in zip(regions.index, findings.change_texts(regions), strict=True):
        gate, own_shares = study.gates[number], shares[number].to_numpy()
        box = gate.shape if isinstance(gate.shape, Box) else None
        note = f"Gate: {box.describe(study.marker_labels, study.units)}" if box else _ELLIPSOID
        gates.append(
            {
                "note": note,
                "isEllipsoid": box is None,
                "steps": [_step(step, points) for step in steps[number]],
                "shares": [percent(side.mean(own_shares)) for side in sides],
                "sampleShares": own_shares,
                "change": change,
            }
        )
    pairs = [menus(points, (own[0].x, own[0].y)) for own in steps.values()]
    members = [packed_bits(study.gates[number].contains(study.cells.points)) for number in regions.index]
    profiles = findings.profiles_heatmap(study, list(points.axes))
    choices = [[row] * len(profiles.columns) for row in range(len(names))]
    part = {
        "choices": {"region": {"noun": "Region", "names": names, "menus": pairs}},
        "gates": gates,
        "cards": np.flatnonzero(findings.is_found(regions)),
        "points": {"members": {"region": members}},
        "heatmaps": {"profiles": record(profiles) | {"chooses": "region", "choices": choices}},
        "tables": {"regions": _regions_table(study, regions, sides)},
    }
    if "pvalue_adjusted" in regions:
        effects = findings.effects(study, regions, names, "region")
        part["effects"] = {"regions": record(effects) | {"chooses": "region"}}
    return part


def _step(step: Step, points: Points) -> dict[str, Json]:
    parent = None if step.parent is None else packed_bits(step.parent)
    return record(step) | menus(points, (step.x, step.y)) | {"parent": parent}


def _regions_table(study: Study, regions: pd.DataFrame, sides: list[Side]) -> tables.Table:
    columns = [tables.text("Region", region_names(study)), tables.text("Gate", regions["gate"])]
    if "cell_types" in regions:
        columns.append(tables.text("Cell types", regions["cell_types"]))
    columns += _change_columns(regions, study.region_shares, sides)
    if "stability" in regions:
        columns.append(tables.numbers("Stability", regions["stability"], percent))
    columns.append(tables.text("Note", _notes(regions)))
    return tables.table("Regions", regions, columns, {"region": range(len(regions))}, _tones(regions))


def _change_columns(table: pd.DataFrame, shares: pd.DataFrame, sides: list[Side]) -> list[tables.Column]:
    """Each side's counted share, and the test."""
    columns = [
        tables.numbers(side.name, [side.mean(shares[row].to_numpy()) for row in table.index], percent)
        for side in sides
    ]
    if "pvalue_adjusted" in table:
        ratio, title = findings.ratio_column(table)
        if "fold_change_counted" in table:
            columns.append(
                tables.numbers("Counted fold change", table["fold_change_counted"], findings.ratio)
            )
        columns += [
            tables.estimates(
                f"{title} (95% interval)", table[[ratio, f"{ratio}_low", f"{ratio}_high"]], findings.ratio
            ),
            tables.pvalues("Adjusted p", table["pvalue_adjusted"]),
            tables.pvalues("FDR", table["fdr"]),
        ]
    return columns


def _notes(table: pd.DataFrame) -> list[str]:
    notes = []
    for _, row in table.iterrows():
        own = ["Explained by the change in other cells."] if row.get("diluted") else []
        if row.get("suspect"):
            own.append(f"Possible artefact: {row['suspect']}")
        notes.append(" ".join(own))
    return notes


def _tones(table: pd.DataFrame) -> list[str]:
    return np.where(findings.is_found(table), table.get("direction", ""), "").tolist()


def types_part(study: Study, sides: list[Side]) -> Part:
    types, shares, cells = study.populations, study.population_shares, study.cells.types
    if types is None or shares is None or cells is None:
        return {}
    names = [str(name) for name in types.index]
    columns = [tables.text("Cell type", names), *_change_columns(types, shares, sides)]
    if "parent" in types and types["parent"].nunique() > 1:
        columns += [
            tables.text("Parent", types["parent"]),
            tables.pvalues("Adjusted p, as a share of the parent", types["pvalue_of_parent"]),
        ]
    columns.append(tables.text("Note", _notes(types)))
    changes = zip(types.index, findings.change_texts(types), strict=True)
    part = {
        "choices": {"type": {"noun": "Cell type", "names": names}},
        "types": [{"change": change, "sampleShares": shares[name].to_numpy()} for name, change in changes],
        "points": {"members": {"type": [packed_bits(of_type(cells, name)) for name in types.index]}},
        "tables": {
            "types": tables.table("Cell types", types, columns, {"type": range(len(names))}, _tones(types))
        },
    }
    if "pvalue_adjusted" in types:
        part["effects"] = {
            "types": record(findings.effects(study, types, names, "cell type")) | {"chooses": "type"}
        }
    return part


def variability_part(study: Study) -> Part:
    if (table := study.variability) is None or not findings.is_found(table).any():
        return {}
    columns = [
        tables.text("Population", table["name"]),
        tables.text("Gate", table["gate"]),
        tables.numbers(
            f"Spread in {' over that in '.join(study.sides)}", table["spread_ratio"], findings.ratio
        ),
        tables.pvalues("Adjusted p", table["pvalue_adjusted"]),
    ]
    return {"tables": {"variability": tables.table("Shares that vary more in one group", table, columns)}}


def genes_part(genes: pd.DataFrame | None) -> Part:
    if genes is None or genes.empty:
        return {}
    columns = [
        tables.text("Gene", genes["gene"]),
        tables.text("What it does", genes["kind"].map(_GENE_KINDS)),
        tables.counts("Region", genes["region"]),
        tables.numbers("Log2 fold change", genes["log2_fold_change"], "{:+.2f}".format),
        tables.pvalues("Adjusted p", genes["pvalue_adjusted"]),
    ]
    return {"tables": {"genes": tables.table("Genes of each region", genes, columns)}}
