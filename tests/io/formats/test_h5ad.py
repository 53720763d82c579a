import pickle
import tracemalloc

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ammd import read_cloud, read_clouds
from ammd.io import open_cohort


@pytest.fixture
def adata(rng):
    obs = pd.DataFrame({"sample": np.tile(["b", "007", "a"], 20), "genes": rng.integers(100, 900, 60)})
    obs = obs.assign(label=np.where(obs["sample"] == "a", "ill", "well"), kind=["T", "T", "B", "NK"] * 15)
    counts = rng.poisson(0.5, (60, 5)).astype(np.float32)
    pcs = {"X_pca": rng.normal(size=(60, 3)), "X_scvi": rng.normal(size=(60, 2))}
    return anndata.AnnData(
        sparse.csr_matrix(counts), obs.rename(index=str), obsm=pcs, layers={"dense": counts + 1}
    )


def write_old_layout(adata, path):
    """As anndata 0.6 wrote it: tables are records, and no part names its encoding."""

    def records(**columns):
        return np.rec.fromarrays([np.asarray(v, "S") for v in columns.values()], names=list(columns))

    with h5py.File(path, "w") as file:
        for key, matrix in ("X", adata.X), ("raw.X", adata.raw.X):
            group = file.create_group(key)
            group.update({part: getattr(matrix, part) for part in ("data", "indices", "indptr")})
            group.attrs.update(h5sparse_format=matrix.format, h5sparse_shape=matrix.shape)
        file["obs"] = records(index=adata.obs_names, sample=adata.obs["sample"])
        file["var"], file["raw.var"] = records(index=adata.var_names), records(index=adata.raw.var_names)
        file["layers/dense"] = adata.layers["dense"]
        file["obsm"] = np.rec.fromarrays(
            list(adata.obsm.values()), [(k, float, v.shape[1:]) for k, v in adata.obsm.items()]
        )


@pytest.mark.parametrize("form", ["memory", "file", "compressed", "backed", "large", "zarr", "lazy", "old"])
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.filterwarnings("ignore")
def test_every_matrix_in_every_form(adata, tmp_path, monkeypatch, form, layout):
    adata.X = adata.X.asformat(layout)
    adata.raw = anndata.AnnData(2 * adata.X[:, :4])
    adata.write_h5ad(path := tmp_path / "a.h5ad", compression="gzip" if form == "compressed" else None)
    data = adata if form == "memory" else anndata.read_h5ad(path, backed="r") if form == "backed" else path
    if form == "large":
        monkeypatch.setattr("ammd.io.formats.h5ad._SMALL_MATRIX", 0)
    elif form == "zarr":
        adata.write_zarr(data := tmp_path / "a.zarr")
    elif form == "lazy":
        data = anndata.AnnData(da.from_array(adata.X, (25, 5), asarray=False), adata.obs, obsm=adata.obsm)
        data.layers["dense"], data.raw = da.from_array(adata.layers["dense"]), adata.raw.to_adata()
    elif form == "old":
        write_old_layout(adata, path)
    rows = (adata.obs["sample"] == "007").to_numpy()
    for options, expected in [
        ({}, adata.obsm["X_pca"]),
        ({"obsm": "X_scvi"}, adata.obsm["X_scvi"]),
        ({"layer": "dense"}, adata.layers["dense"]),
        ({"layer": "X"}, adata.X.toarray()),
        ({"layer": "raw"}, 2 * adata.X.toarray()[:, :4]),
    ]:
        assert_array_equal(read_clouds(data, sample="sample", **options)["007"], expected[rows])


def test_obs_names_samples_and_groups_and_filters(adata, tmp_path):
    adata.write_h5ad(tmp_path / "a.h5ad")
    cohort = open_cohort(tmp_path / "a.h5ad", group="label", keep=["kind == t|NK", "genes >= 300"])
    assert cohort.groups.to_dict() == {"007": "well", "a": "ill", "b": "well"}
    kept = adata.obs.eval("sample == 'a' and kind != 'B' and genes >= 300").to_numpy()
    cloud = pickle.loads(pickle.dumps(cohort.clouds[1]))
    assert_array_equal(cloud.to_array(), adata.obsm["X_pca"][kept])
    assert cloud.quality().share_kept == kept.sum() / 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"obsm": "X_umap"}, "no obsm key 'X_umap'.*'X_pca', 'X_scvi'"),
        ({"group": "kind"}, "constant within a sample, but 'kind' .* within 'b'|'007'"),
        ({"group": "genes"}, "constant within a sample"),
        ({"keep": "kind == Tcell"}, "holds only 'T', 'B', 'NK'"),
        ({"sample": "donor"}, "no column 'donor'"),
    ],
)
def test_faults_are_named(adata, options, message):
    with pytest.raises(ValueError, match=message):
        open_cohort(adata, **options)


def test_a_cloud_gives_its_cells_types_coordinates_and_genes(adata, tmp_path):
    adata.write_h5ad(tmp_path / "a.h5ad")
    cloud = open_cohort(tmp_path / "a.h5ad", keep="genes >= 300").clouds[1]
    own, rows = adata[adata.obs.eval("sample == 'a' and genes >= 300")], np.array([4, 0, 4, 2])
    assert list(cloud.annotation("kind")) == list(own.obs["kind"])
    assert_array_equal(cloud.coordinates(rows, "X_scvi"), own.obsm["X_scvi"][rows])
    assert cloud.coordinates(rows) is None
    assert cloud.genes == tuple(adata.var_names)
    counts = own.X.toarray()[rows]
    expected = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True).clip(1))
    np.testing.assert_allclose(np.concatenate(list(cloud.expression(rows))), expected, rtol=1e-6)


def test_files_must_agree_on_the_matrix(adata):
    other = adata.copy()
    del other.obsm["X_pca"]
    with pytest.raises(ValueError, match=r"Only some of .* have X_pca"):
        read_clouds({"a": adata, "b": other})


def test_non_finite_value_is_an_error(adata):
    adata.obsm["X_pca"][7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 'PC2'"):
        read_cloud(adata)


def test_sparse_matrix_is_never_dense_as_a_whole(tmp_path):
    obs = pd.DataFrame({"sample": ["a", "b"] * 10_000}).rename(index=str)
    data = anndata.AnnData(sparse.eye(20_000, 2000, format="csr", dtype=np.float32), obs)
    data.write_h5ad(tmp_path / "a.h5ad")
    for source in data, tmp_path / "a.h5ad":
        tracemalloc.start()
        total = sum(chunk.sum() for cloud in open_cohort(source).clouds for chunk in cloud.chunks())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert total == 2000
        assert peak < 30e6  # dense, it is 160 MB


def test_melanoma_is_the_same_from_anndata_and_from_a_long_table(shared):
    first, second = (
        open_cohort(shared / f"data/melanoma/cells.{end}", group="label") for end in ("h5ad", "csv.gz")
    )
    assert first.groups.equals(second.groups)
    assert first.subjects.nunique() == 32
    np.testing.assert_allclose(first.clouds[5].to_array(), second.clouds[5].to_array(), atol=1e-4)
