"""The limit law against long permutation runs, and the distance's interval against the truth."""

import numpy as np

import ammd
from ammd.data.clouds import as_cloud
from ammd.kernel.compiled import embed
from ammd.rows.limit import limit_pvalue
from benchmarks import harness
from benchmarks.rows.problems import all_problems

TAILS = [
    ("arc", 1000, 1000, "plain"),
    ("arc", 1000, 1000, "spectral"),
    ("arc", 1000, 1000, "adaptive"),
    ("shift_10d", 1000, 1000, "adaptive"),
    ("needles", 50, 50, "adaptive"),
    ("lognormal", 100, 400, "adaptive"),
    ("arc", 15, 300, "adaptive"),
]
INTERVALS = [("arc", 0, 200), ("arc", 0.02, 200), ("arc", 0.06, 50), ("shift_10d", 1, 300)]


def theory_tail(quick):
    for name, n, m, method in TAILS[: 1 if quick else None]:
        [rng] = harness.generators(f"tail {name} {n}", 1)
        x, y = all_problems()[name][0](rng, max(n, m), 0)
        result = ammd.two_sample_test(
            x[:n], y[:m], method=method, n_permutations=999 if quick else 200_000, rng=rng
        )
        null, row = (
            result.null_distribution,
            {"Problem": f"`{name}`", "Rows": f"{n:,} and {m:,}", "Method": method},
        )
        for chance in 0.05, 0.01, 0.001, 0.0001:
            row[str(chance)] = f"{limit_pvalue(result._fused, np.quantile(null, 1 - chance), null[:999]):.2g}"
        yield row


def theory_interval(quick):
    for name, effect, n in INTERVALS[: 1 if quick else None]:
        [rng], draw = harness.generators(f"interval {name} {effect}", 1), all_problems()[name][0]
        large = draw(rng, 300_000, effect)
        references = ammd.fit_references(*large, n_references=32, rng=rng)
        first, second = (embed(references.kernel, as_cloud(rows, ""))[0] for rows in large)
        true = np.sqrt(references.weights @ np.square(first - second)) if effect else 0
        spectra = (
            ammd.spectrum(*draw(rng, n, effect), references=references) for _ in range(2 if quick else 200)
        )
        covered = np.mean(
            [low <= true <= high for low, high in (spectrum.interval() for spectrum in spectra)]
        )
        yield {
            "Problem": f"`{name}`",
            "Effect": effect,
            "Rows": n,
            "The 95% interval covers": f"{covered:.0%}",
        }


if __name__ == "__main__":
    harness.run(__doc__, theory_tail=theory_tail, theory_interval=theory_interval)
