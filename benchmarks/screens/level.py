"""The level of a baseline's p-values, small ones too, and the false discovery rate of a screen."""

import numpy as np

import ammd
from benchmarks import harness
from benchmarks.screens import problems

LEVELS = 0.05, 0.01, 0.001, 0.0001


def rates(pvalues, levels=LEVELS):
    pvalues = np.concatenate(pvalues)
    return {
        "Samples": len(pvalues),
        **{f"p ≤ {level:g}": f"{np.mean(pvalues <= level):.2g}" for level in levels},
    }


def split(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def screens_level(quick):
    for name, draw in problems.ROWS.items():
        is_table = "levels" in name  # which are slower to read
        for m, n, baselines, samples in (2000, 20, 10, 1500), (200, 20, 20, 400), (200, 1000, 60, 1):
            if quick:
                baselines, samples = 1, 1
            elif is_table:
                samples = max(1, samples // 5)
            pvalues = [
                ammd.Baseline(draw(rng, m), rng=rng).screen(split(draw(rng, n * samples), n)).pvalue
                for rng in harness.generators(f"screened rows {name} {m} {n}", baselines)
            ]
            yield {"Rows": name, "Baseline": m, "Sample": n, "Baselines": baselines, **rates(pvalues)}


def screens_false_discoveries(quick):
    for changed in 0, 0.01, 0.2:
        shares, found, runs = [], [], 1 if quick else 50 if changed < 0.1 else 12
        for rng in harness.generators(f"screens false discoveries {changed}", runs):
            rows, samples = rng.lognormal(size=(1000, 5)), rng.lognormal(size=(20 if quick else 500, 20, 5))
            is_changed = np.arange(len(samples)) < changed * len(samples)
            samples[is_changed, :, 0] *= 3.5
            hits = ammd.Baseline(rows, rng=rng).screen(samples).pvalue_adjusted.to_numpy() <= harness.LEVEL
            shares.append((hits & ~is_changed).sum() / max(hits.sum(), 1))
            found.append((hits & is_changed).sum() / max(is_changed.sum(), 1))
        yield {
            "Samples changed": f"{changed:.0%}",
            "Screens": runs,
            "False discovery rate": np.mean(shares),
            "Standard error": np.std(shares) / runs**0.5,
            "Changed samples found": np.mean(found),
        }


def screens_days(quick):
    for kind in list(problems.DAYS)[: 1 if quick else None]:
        for n_days in 8, 30, 100:
            pvalues, by_rows = [], []
            for rng in harness.generators(f"screens days {kind} {n_days}", 1 if quick else 8):
                days = [problems.day(kind, rng) for _ in range(n_days)]
                rows, units = np.concatenate(days), np.repeat(np.arange(n_days), list(map(len, days)))
                new = [problems.day(kind, rng) for _ in range(5 if quick else 150)]
                pvalues.append(ammd.Baseline(rows, units=units, rng=rng).screen(new).pvalue)
                if len(by_rows) < 2:
                    by_rows.append(ammd.Baseline(rows, rng=rng).screen(new[:50]).pvalue)
            yield {
                "Days": kind,
                "In the baseline": n_days,
                **rates(pvalues, LEVELS[:3]),
                "Worst baseline, p ≤ 0.05": max(np.mean(own <= harness.LEVEL) for own in pvalues),
                "Without units, p ≤ 0.05": np.mean(np.concatenate(by_rows) <= harness.LEVEL),
            }


if __name__ == "__main__":
    harness.run(
        __doc__,
        screens_level=screens_level,
        screens_false_discoveries=screens_false_discoveries,
        screens_days=screens_days,
    )
