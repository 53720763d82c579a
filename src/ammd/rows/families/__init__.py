"""The families of features of the default test. To add one, write its file and list it here."""

from ammd.rows.families import (
    affinities,
    categories,
    columns,
    correlations,
    gaps,
    links,
    moments,
    precision,
    rare_clusters,
    slices,
    tails,
)
from ammd.rows.families.base import Family

FAMILIES: dict[str, type[Family]] = {
    "affinities": affinities.Affinities,
    "columns": columns.Columns,
    "whole cloud": moments.WholeCloud,
    "clusters": moments.Clusters,
    "correlations": correlations.Correlations,
    "rare clusters": rare_clusters.RareClusters,
    "tails": tails.Tails,
    "categories": categories.Categories,
    "gaps": gaps.Gaps,
    "links": links.Links,
    "precision": precision.Precision,
    "slices": slices.Slices,
}
