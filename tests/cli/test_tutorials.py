"""The commands in the tutorials run as written, and give what the text says."""

import json
import re
import shlex
from pathlib import Path

TUTORIALS = Path(__file__).resolve().parents[2] / "docs/tutorials"


def blocks(page, language):
    text = (TUTORIALS / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_commands(run, page):
    return [run(*shlex.split(re.sub(r" > \S+$", "", line.strip()))[1:]) for line in blocks(page, "sh")]


def test_cytometry(run, shared):
    Path("data").symlink_to(shared / "data")
    inspected, compared, filtered, predicted = results = run_commands(run, "cytometry.md")
    assert [result.status for result in results] == [0] * 4
    assert "arcsinh(x / 5)" in inspected.out
    assert "(p = 0.0078)" in compared.out
    assert "(p = 0.0078)" in filtered.out
    assert "BCRXL (probability" in predicted.out
    regions = json.loads(Path("results/summary.json").read_text())["regions"]
    grown = [r["name"] for r in regions if r["direction"] == "up" and r["pvalue_adjusted"] <= 0.05]
    assert any("CD20 high" in name and "pS6 high" in name for name in grown)
    assert len(list(Path("intact/copies").glob("*.fcs"))) == 16


def test_drift(run):
    exec(blocks("drift.md", "python")[0], {})
    [checked] = run_commands(run, "drift.md")
    assert checked.status == 1
    assert set(json.loads(checked.out)["top_columns"][:2]) == {"age", "plan"}
    assert Path("drift.html").exists()
