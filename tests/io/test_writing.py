import anndata
import flowio
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ammd import read_cloud
from ammd.io import annotate_anndata, open_clouds, open_cohort, write_anndata_copy, write_fcs_copy


def annotate(chunk):
    return {"witness": chunk[:, 0] * 1.0, "region": 1 + (chunk[:, 1] > 0)}


def test_copy_has_every_event_and_the_results(fcs, events, tmp_path):
    path = fcs(events, keywords={"$CYT": "Aria", "FILENAME": "/data/tube.fcs", "$OP": "Kim"})
    original = path.read_bytes()
    (cloud,) = open_clouds([path], cofactor=0, keep="CD8 > 0")[1]
    write_fcs_copy(cloud, tmp_path / "copy.fcs", annotate)
    copy, kept = flowio.FlowData(tmp_path / "copy.fcs"), events[:, 2] > 0
    assert copy.pnn_labels[3:] == ["ammd_witness", "ammd_region", "ammd_kept"]
    assert (copy.pns_labels[:3], copy.text["cyt"], copy.text["op"]) == (["CD3", "CD4", "CD8"], "Aria", "Kim")
    added = np.column_stack([*annotate(events).values(), kept]) * kept[:, None]
    assert_array_equal(copy.as_array(), np.hstack([events, added]))
    for target in path, tmp_path / "copy.fcs":
        with pytest.raises(ValueError, match="exists"):
            write_fcs_copy(cloud, target, annotate)
    assert path.read_bytes() == original


def test_copies_of_instrument_files_read_like_the_originals(shared, tmp_path):
    for path in (shared / "data/fcs").glob("[a-f]*.*"):
        panel, (cloud,) = open_clouds([path])
        write_fcs_copy(cloud, copy := tmp_path / f"{path.stem}.fcs", annotate)
        assert_allclose(read_cloud(copy, panel=panel), cloud.to_array(), atol=1e-5, err_msg=path.name)
        assert flowio.FlowData(copy).event_count == cloud.n_rows
        assert open_clouds([copy])[0].markers == panel.markers


def test_results_go_back_into_anndata(rng, tmp_path):
    obs = pd.DataFrame({"sample": ["b", "a"] * 10, "kind": ["T"] * 16 + ["B"] * 4}).rename(index=str)
    adata = anndata.AnnData(rng.normal(size=(20, 2)), obs, uns={"own": 1})
    adata.write_h5ad(path := tmp_path / "cells.h5ad")
    original = path.read_bytes()

    def results(chunk):
        return annotate(chunk) | {"position": chunk}

    annotate_anndata(adata, open_cohort(adata, keep="kind == T").clouds, results, uns={"pvalue": 0.5})
    write_anndata_copy(
        open_cohort(path, keep="kind == T").clouds, tmp_path / "copy.h5ad", results, uns={"pvalue": 0.5}
    )
    for result in adata, anndata.read_h5ad(tmp_path / "copy.h5ad"):
        assert_array_equal(result.obs["ammd_witness"], [*adata.X[:16, 0], *[np.nan] * 4])
        assert_array_equal(result.obs["ammd_region"][16:], 0)
        assert_array_equal(result.obsm["ammd_position"][:16], adata.X[:16])
        assert dict(result.uns) == {"own": 1, "ammd": {"pvalue": 0.5}}
    assert path.read_bytes() == original


def test_cells_are_found_by_name(rng):
    adata = anndata.AnnData(rng.normal(size=(20, 2)))
    clouds, first = open_clouds([adata])[1], lambda cells: {"first": cells[:, 0]}
    annotate_anndata(later := adata[rng.permutation(20)[:15]].copy(), clouds, first)
    assert (later.obs["ammd_first"] == later.X[:, 0]).all()
    annotate_anndata(adata, open_clouds([adata[5:]])[1], first)
    assert adata.obs["ammd_first"][:5].isna().all()
    assert (adata.obs["ammd_first"][5:] == adata.X[5:, 0]).all()
    later.obs_names = "other " + later.obs_names
    with pytest.raises(ValueError, match="cannot be found by name"):
        annotate_anndata(later, clouds, first)
