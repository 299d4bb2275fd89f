import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

from mcfit.errors import InputError
from mcfit.files.writing import safe_file_name
from mcfit.jobs.plot import figures, plot_chain
from mcfit.output.figures.corner import credible_regions
from mcfit.output.figures.quantities import pages, plotted_quantity, selected_names
from mcfit.output.figures.style import label_for, page_name, style
from tests.support.figures import shown_texts
from tests.support.made_chains import chain_from

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

NOISE = np.random.default_rng(0).normal(size=(4, 4, 1000))


def chain_of(columns, **meta):
    draws = np.stack(list(columns.values()), axis=-1)
    return chain_from(draws, tuple(columns), draws[:, :, 0], meta)


def grouped_chain():
    names = [f"{family}[{index}]" for family in "AB" for index in range(300)] + ["mu"]
    about = {name: {"family": name[0]} for name in names[:-1]}
    return chain_of(dict.fromkeys(names, NOISE[0, :, :20]), parameters=about)


@pytest.mark.parametrize(("format", "signature"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_each_format_is_written(tmp_path, format, signature):
    chain = chain_of(
        {"a$_\\b$": NOISE[0], "試料": NOISE[1]}, config={"labels": {"試料": r"$\nonsense{$ 試料"}}
    )
    paths = plot_chain(chain, tmp_path / "new", format=format)
    assert [path.name for path in paths] == [f"trace.{format}", f"corner.{format}"]
    assert set((tmp_path / "new").glob("[!.]*")) == set(paths)
    assert all(path.read_bytes().startswith(signature) for path in paths)


@pytest.mark.parametrize("kind", ["trace", "corner"])
def test_no_text_overlaps_or_leaves_the_figure(kind):
    columns = {
        "k": 1.38e-23 + 2e-27 * NOISE[0],
        "t0": 1.7e9 + 0.003 * NOISE[1],
        "mass": -3e30 * np.exp(NOISE[2]),
        "A[wild type]": -0.0312 + 2e-5 * NOISE[3],
        "energy": -12345.6 + 30 * NOISE[0],
        "fixed": 0 * NOISE[0],
    }
    ((_, figure, _),) = figures(chain_of(columns), kind)
    with style():
        FigureCanvasAgg(figure).draw()
        texts = shown_texts(figure)
        boxes = [(text, text.get_window_extent()) for text in texts]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for _, box in boxes)
    # The boxes of slanted tick labels overlap where their text does not.
    upright = [(text.get_text(), box) for text, box in boxes if text.get_rotation() != 45]
    assert not [(a, b) for (a, one), (b, other) in itertools.combinations(upright, 2) if one.overlaps(other)]


@pytest.mark.parametrize(
    "draws",
    [NOISE[0, :1, :1], np.full((2, 50), np.nan), 1.7e9 + 2.4e-7 * np.sign(NOISE[0]), np.full((2, 50), 1e-23)],
    ids=["one draw", "undefined", "last digit", "constant"],
)
def test_degenerate_draws_are_drawn(tmp_path, draws):
    chain = chain_of({"a": draws, "b": draws})
    assert all(path.stat().st_size for path in plot_chain(chain, tmp_path))


def test_burn_in_is_drawn_and_long_chains_are_thinned():
    chain = chain_of({"a": np.random.default_rng(1).normal(size=(16, 20_000))}).trimmed(burn=5000)
    axes = next(figures(chain, "trace")).figure.axes[0]
    *paths, marker = axes.lines
    assert list(marker.get_xdata()) == [5000, 5000]
    assert sum(len(path.get_xdata()) for path in paths) < 5000
    iterations = paths[0].get_xdata()
    assert iterations[0] == 1 and iterations[-1] > 19_900


def test_a_light_distant_mode_stays_in_view():
    draws = np.where(NOISE[0] > 2.1, 500, 0) + NOISE[1]
    assert plotted_quantity(chain_of({"a": draws}), "a").span.high > 500


@pytest.mark.parametrize("width", [0.05, 1e-4])
def test_regions_hold_their_probability(width):
    along, across = np.random.default_rng(2).normal(size=(2, 2, 20_000))
    fitted, fresh = np.stack([0.5 + 0.08 * along, 0.5 + 0.06 * along + width * across], axis=-1)
    for probability, outlines in zip([0.68, 0.95], credible_regions(fitted, [0.68, 0.95]), strict=True):
        inside = sum(outline.contains_points(fresh).mean() for outline in outlines)
        assert abs(inside - probability) < 4 * np.sqrt(2 * probability * (1 - probability) / 20_000)


def test_selection():
    chain = grouped_chain()
    assert selected_names(chain, None, 5) == ["A[0]", "A[1]", "B[0]", "B[1]", "mu"]
    assert selected_names(chain, ["mu", "B", "B[3]"], 5) == ["mu", *chain.names[300:600]]
    with pytest.raises(InputError, match='Did you mean "mu"'):
        selected_names(chain, ["muu"], 5)


def test_pages_are_even_and_sort_in_order():
    assert [len(page) for page in pages(list("abcdefghi"), 8)] == [4, 5]
    names = [page_name("trace", index, 12) for index in range(12)]
    assert names == sorted(set(names)) and names[0] == "trace"


def test_only_labels_may_use_mathtext():
    labels = {"tau": r"$\tau$", "A": "$A_0$", "bad": r"$\frac{$"}
    assert [label_for(name, labels) for name in ("tau", "A[$5]", "bad", "$x$")] == [
        r"$\tau$",
        r"$A_0$[\$5]",
        r"\$\frac{\$",
        r"\$x\$",
    ]


def test_a_parameter_that_spans_decades_has_a_log_axis_in_its_own_units():
    chain = chain_of({"k": 1e-3 * np.exp(2 * NOISE[0])}, parameters={"k": {"log_scale": True}})
    path, _, histogram = next(figures(chain, "trace")).figure.axes
    assert (path.get_yscale(), histogram.get_xscale()) == ("log", "log")
    assert histogram.lines[-1].get_xdata()[0] == pytest.approx(np.median(chain["k"]), rel=0.01)


def test_a_label_gets_a_font_that_has_its_characters_or_a_remark():
    """Matplotlib's own STIX has the script g that its default font lacks. No font has an unassigned code."""
    chain = chain_of({"a": NOISE[0], "b": NOISE[1]})
    ((_, figure, remarks),) = figures(chain, "trace", keys={"labels": {"a": "ℊ (m/s)"}})
    FigureCanvasAgg(figure).draw()  # a missing glyph would warn
    assert not remarks and len(figure.axes[0].yaxis.label.get_fontfamily()) == 2
    ((_, _, (remark,)),) = figures(chain, "trace", keys={"labels": {"a": "時間\U0003fff0"}})
    assert "No font" in remark and "時間" in remark


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text() | st.sampled_from(["a/b", "a_b", "a b", "..", "é" * 300])))
def test_file_names_are_safe_and_distinct(texts):
    names = {safe_file_name(text) for text in texts}
    assert len(names) == len(texts)
    assert all(
        name[0] not in ".-" and not set(name) & set("/\\\0 ") and len(name.encode()) < 240 for name in names
    )
