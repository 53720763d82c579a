"""Runs the Python examples of the README and of each page of the manual, from top to bottom."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = {
    page.relative_to(ROOT).as_posix(): "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch, request):
    if "data/" in EXAMPLES[page]:
        (tmp_path / "data").symlink_to(request.getfixturevalue("shared") / "data")
    if re.search(r"import.*torch|from ammd.torch", EXAMPLES[page]):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec(compile(EXAMPLES[page], page, "exec"), {"__name__": "manual"})
    plt.close("all")


def test_the_flags_page_is_up_to_date():
    """If this fails, run docs/make_flags.py."""
    assert runpy.run_path(str(ROOT / "docs/make_flags.py"))["page"]() == (ROOT / "docs/flags.md").read_text(
        "utf-8"
    )
