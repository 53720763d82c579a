import warnings

import anndata
import flowio
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from ammd import read_cloud
from ammd.errors import InputError
from ammd.io import annotate_anndata, open_clouds, open_cohort, write_anndata_copy, write_fcs_copy
from ammd.io.formats.h5ad import open_store
from ammd.workflow.copies import write_copies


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


def test_repeated_cell_names_are_named_as_the_cause(rng):
    with warnings.catch_warnings(action="ignore"):
        adata = anndata.AnnData(rng.normal(size=(20, 2)), pd.DataFrame(index=list("abcdefghij") * 2))
        clouds, turned = open_clouds([adata])[1], adata[::-1].copy()
    annotate_anndata(adata, clouds, annotate, per_sample={"map": np.array([[1, 2]])}, align=lambda _, x: -x)
    assert_array_equal(adata.obs["ammd_witness"], -adata.X[:, 0])
    assert (adata.obsm["ammd_map"] == [1, 2]).all()
    with pytest.raises(InputError, match=r"Cell names repeat, as 'a' does.*obs_names_make_unique"):
        annotate_anndata(turned, clouds, annotate)


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_copy_of_a_file_with_nullable_strings(rng, tmp_path, suffix):
    names = pd.array([f"cell {n}" for n in range(20)], "string")
    adata = anndata.AnnData(rng.normal(size=(20, 2)), pd.DataFrame({"own": names}).rename(index=str))
    getattr(anndata.AnnData(adata.X), f"write_{suffix}")(path := tmp_path / f"cells.{suffix}")
    with anndata.settings.override(allow_write_nullable_strings=True), open_store(path, "r+") as root:
        anndata.io.write_elem(root, "obs", adata.obs.set_axis(pd.Index(names)))
    if suffix == "zarr":
        zarr.consolidate_metadata(path)
    write_copies(tmp_path / "copies", open_clouds([path])[1], annotate, {"pvalue": 0.5}, None)
    copy = getattr(anndata, f"read_{suffix}")(tmp_path / f"copies/cells_ammd.{suffix}")
    assert list(copy.obs_names) == list(copy.obs["own"]) == list(names)
    assert_array_equal(copy.obs["ammd_witness"], adata.X[:, 0])


def test_a_failed_copy_is_removed_and_the_rest_are_written(fcs, events, tmp_path):
    clouds = open_clouds([fcs(events, name="a.fcs"), fcs(events[::2], name="b.fcs")])[1]
    clouds[0].path.unlink()
    with pytest.warns(UserWarning, match=r"a_ammd\.fcs was not written: .*removed"):
        write_copies(tmp_path / "copies", clouds, annotate, {}, None)
    assert [path.name for path in (tmp_path / "copies").iterdir()] == ["b_ammd.fcs"]


def test_no_keyword_of_a_copy_holds_its_delimiter(fcs, events, tmp_path):
    path = fcs(events, ["CD8/CD19", "a|b", "c"], keywords={"$FIL": "/x/y", "$OP": "\\"}, delimiter="!")
    write_fcs_copy(open_clouds([path])[1][0], tmp_path / "copy.fcs", annotate)
    content = (tmp_path / "copy.fcs").read_bytes()
    text = content[58 : int(content[18:26]) + 1]
    assert 2 * text[:1] not in text
    assert flowio.FlowData(tmp_path / "copy.fcs").pns_labels[:2] == ["CD8/CD19", "a|b"]


@pytest.mark.parametrize("name", ["bd_fortessa", "aria_index_sorted", "attune_nxt_G11"])
def test_flowkit_compensates_a_copy_as_it_does_the_original(shared, tmp_path, name):
    flowkit = pytest.importorskip("flowkit")
    write_fcs_copy(open_clouds([path := shared / f"data/fcs/{name}.fcs"])[1][0], tmp_path / "c.fcs", annotate)
    with warnings.catch_warnings(action="ignore"):
        original, copy = flowkit.Sample(path), flowkit.Sample(tmp_path / "c.fcs")
        copy.apply_compensation(copy.metadata["spillover"])
        original.apply_compensation(original.metadata.get("spillover") or original.metadata["spill"])
    assert_allclose(copy.get_events("comp")[:, :-2], original.get_events("comp"))
