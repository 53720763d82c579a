import io
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ammd
from ammd.plot.cohort import study_scatter, study_views
from ammd.plot.style import to_svg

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
    return [line.get_xydata() for line in axes.lines if line.get_gid()]


def test_the_map_draws_each_group_at_its_coordinates(study):
    ill, control = dots(study.plot("map").axes[0])
    assert (np.vstack([ill, control]) == study.network.coordinates).all()
    assert (dots(study.plot("map", color="batch").axes[0])[0] == study.network.coordinates[::2]).all()


def test_the_heatmap_is_the_ordered_distances(study):
    axes, order = study.plot("distances").axes[0], study.network.order
    assert (axes.images[0].get_array() == study.distances.iloc[order, order].to_numpy()).all()
    assert [label.get_text() for label in axes.get_yticklabels()] == [study.names[k] for k in order]


def test_a_region_shows_each_sample_s_share(study):
    shown = np.vstack(dots(study.plot("regions", regions=[2]).axes[0]))[:, 1]
    assert shown == pytest.approx(100 * study.region_shares[2].to_numpy())


def test_the_witness_is_red_where_the_case_group_has_more(study):
    lines = study.plot("witness", x="$x^$", y="z").axes[0].lines
    redness = [line.get_color()[0] - line.get_color()[2] for line in lines]
    assert lines[np.argmax(redness)].get_xdata().mean() > 0.5 > lines[np.argmin(redness)].get_xdata().mean()


def test_svg_keeps_names_as_editable_text(study):
    svg = to_svg(study_views(study, study_scatter(study))["markers"], "markers")
    assert {"$x^$", "_y"} <= set(ElementTree.fromstring(svg).itertext())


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
    assert (axes.get_xscale(), axes.get_yscale()) == ("asinh", "linear")
