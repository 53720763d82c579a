import io
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ammd
from ammd.plot import study_figures

mpl.use("Agg")


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def study():
    rng, columns = np.random.default_rng(0), ["$x^$", "_y", "z"]
    clouds = {
        f"s{n}": pd.DataFrame(rng.normal([n < 5, 0, 0], 1, (200, 3)), columns=columns) for n in range(10)
    }
    groups = ["ill"] * 5 + ["control"] * 5
    return ammd.compare_groups(clouds, groups, batches=list("ab") * 5, n_references=24, rng=0)


def dots(axes):
    return [line.get_xydata() for line in axes.lines if line.get_markeredgecolor() == "white"]


def test_the_map_draws_each_group_at_its_coordinates(study):
    ill, control = dots(study.plot("map").axes[0])
    assert (np.vstack([ill, control]) == study.network.coordinates).all()
    assert (dots(study.plot("map", color="batch").axes[0])[0] == study.network.coordinates[::2]).all()


def test_the_heatmap_is_the_ordered_distances(study):
    axes, order = study.plot("distances").axes[0], study.network.order
    distances = study.distances.iloc[order, order].to_numpy()
    assert np.corrcoef(axes.images[0].get_array().ravel(), distances.ravel())[0, 1] > 0.995
    assert [label.get_text() for label in axes.get_yticklabels()] == [study.names[k] for k in order]


def test_a_region_shows_each_sample_s_share(study):
    shown = np.vstack(dots(study.plot("regions", regions=[1]).axes[0]))[:, 1]
    assert shown == pytest.approx(100 * study.region_shares[1].to_numpy())


def test_a_gate_holds_the_cells_that_it_colours(study):
    for axes in study.plot("gate", region=1).axes[-2:]:
        inside, (left, right) = axes.collections[1].get_offsets(), np.sort(axes.lines[0].get_xdata())[[0, -1]]
        assert len(inside) > 0
        assert ((left <= inside[:, 0]) & (inside[:, 0] <= right)).mean() > 0.9


@pytest.mark.parametrize("kind", ["witness", "enrichment"])
def test_red_is_where_the_case_group_has_more(study, kind):
    cells = study.plot(kind, x="$x^$", y="z").axes[0].collections[0]
    redness, across = cells.get_facecolors()[:, 0] - cells.get_facecolors()[:, 2], cells.get_offsets()[:, 0]
    assert across[redness > 0.1].mean() > 0.5 > across[redness < -0.1].mean()


def test_every_figure_is_written_with_names_as_editable_text(study):
    texts = {name: set(ElementTree.fromstring(svg).itertext()) for name, svg in study_figures(study).items()}
    assert {"map", "map_by_batch", "gate_1", "regions", "effects", "states", "witness", "roc"} <= set(texts)
    assert {"$x^$", "_y"} <= texts["markers"] & texts["profiles"]


def test_survival_curves_are_the_study_s(rng):
    clouds = [rng.normal([risk, 0], 1, (60, 2)) for risk in np.linspace(0, 2, 12)]
    study = ammd.compare_groups(clouds, np.arange(12, 0, -1.0), events=np.arange(12) % 4 > 0, rng=0)
    high = study.plot("survival").axes[0].lines[0]
    assert high.get_label().startswith("high risk")
    assert list(high.get_ydata()) == list(study.survival.query("risk_group == 'high'")["survival"])


def test_the_overview_saves_as_pdf_and_leaves_the_user_s_style_alone(study):
    before, file = dict(mpl.rcParams), io.BytesIO()
    study.plot().savefig(file, format="pdf")
    assert file.getvalue().startswith(b"%PDF")
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("pie", {}, "It has: map"),
        ("witness", {"x": "w"}, "no column 'w'"),
        ("map", {"color": "age"}, "'age'"),
        ("regions", {"regions": [0]}, "numbered from 1"),
    ],
)
def test_a_plot_that_cannot_be_drawn_is_named(study, kind, options, cause):
    with pytest.raises(ValueError, match=cause):
        study.plot(kind, **options)
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize("shape", [(2, 40, 1), (3, 40, 4)])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_test_s_figure_has_four_panels_even_for_constant_data(rng, shape, spread):
    samples = rng.normal(0, spread, shape)
    test = ammd.two_sample_test if len(samples) == 2 else ammd.k_sample_test
    figure = test(*samples, rng=0).plot()
    figure.draw_without_rendering()
    assert [bool(panel.axes) for panel in figure.subfigs] == [True] * 4


def test_a_near_copy_of_the_first_column_is_not_plotted_against_it(rng):
    x, z, noise = rng.normal(size=(3, 400))
    table = pd.DataFrame({"area": x, "height": x + noise / 20, "other": z})
    axes = ammd.two_sample_test(table[:200], table[200:] + np.array([1, 1, 0]), rng=0).plot("witness").axes[0]
    assert axes.get_ylabel() == "other"


def test_histograms_give_each_sample_s_share_of_each_value():
    result = ammd.two_sample_test([0] * 30 + [1] * 10, [0] * 10 + [1] * 40, rng=0)
    steps = result.plot("histograms").axes[0].patches
    assert [list(step.get_data().values) for step in steps] == [[75, 25], [20, 80]]


def test_only_a_column_with_a_long_tail_gets_an_arcsinh_axis(rng):
    X, Y = (np.column_stack([rng.lognormal(3, 2, 300), rng.normal(50, 9, 300)]) for _ in range(2))
    result = ammd.two_sample_test(X, Y, rng=0)
    axes = result.plot("points", x=result.columns[0], y=result.columns[1]).axes[0]
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    assert ticks["1k"] - ticks["100"] == pytest.approx(np.log(10), abs=0.01)
    across, up = axes.collections[0].get_offsets().data.T
    assert (across > ticks["100"]).sum() == (np.r_[X[:, 0], Y[:, 0]] > 100).sum()
    assert np.median(up) == pytest.approx(50, abs=2)


def test_levels_and_gaps_get_named_places(rng):
    plans = [["basic"] * 30 + ["gold"] * 10, ["basic"] * 10 + ["gold"] * 25 + [None] * 5]
    result = ammd.two_sample_test(*(pd.DataFrame({"plan": rng.permutation(own)}) for own in plans), rng=0)
    axes = result.plot("histograms").axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["basic", "gold", "missing"]
    assert [list(step.get_data().values) for step in axes.patches] == [[75, 25, 0], [25, 62.5, 12.5]]
