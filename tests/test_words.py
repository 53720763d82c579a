import pytest
from hypothesis import given
from hypothesis import strategies as st

from ammd.words import ALPHA, counted, fold, joined, p_value, percent


@given(st.floats(1e-12, 1) | st.floats(0.0499, 0.0501))
def test_a_written_p_value_is_close_and_on_the_same_side_of_alpha(p):
    written = float(p_value(p))
    assert written == pytest.approx(p, rel=0.051)
    assert (written <= ALPHA) == (p <= ALPHA)


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (1e-7, "under 0.01%"), (0.00123, "0.12%"), (0.997, "99.7%"), (1, "100%")]
)
def test_percent(share, text):
    assert percent(share) == text


@pytest.mark.parametrize(
    ("change", "text"),
    [(2, "2.0-fold up"), (0.05, "20-fold down"), (0, "over 100-fold down"), (1.01, "no change")],
)
def test_fold(change, text):
    assert fold(change) == text


def test_counts_and_lists():
    assert [counted(1, "cell"), counted(2000, "cell")] == ["1 cell", "2,000 cells"]
    assert [joined("a"), joined("abc", 2), joined("abcd", 2)] == ["a", "a, b and c", "a, b and 2 more"]
