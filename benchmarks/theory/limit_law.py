"""The limit law against long permutation runs and against simulation.

python benchmarks/limit_law.py [quantiles] [tail] [regimes] [coverage]
"""

import sys

import numpy as np
from power import IMAGES
from problems import MORE_PROBLEMS, shared_problems
from scipy import optimize

import ammd
from ammd.data.clouds import as_cloud
from ammd.kernel.compiled import affinities, embed
from ammd.rows.limit import LimitLaw, limit_pvalue

PROBLEMS = shared_problems() | MORE_PROBLEMS


def null_test(name, n, m, n_permutations, **options):
    rng = np.random.default_rng([61, n, *name.encode()])
    x, y = PROBLEMS[name][0](rng, max(n, m), 0)
    return ammd.two_sample_test(x[:n], y[:m], n_permutations=n_permutations, rng=rng, **options)


def quantiles():
    print("| Problem | Method | 95%: law / permutations | 99%: law / permutations |\n|---|---|---|---|")
    for name in ("arc", "needles", "shift_10d"):
        for method in ("plain", "spectral", "adaptive"):
            result, cells = null_test(name, 1000, 1000, 50_000, method=method), []
            null, law = result.null_distribution, LimitLaw.of(result.battery, result.fusion).sf
            for share in (0.95, 0.99):
                seen = np.quantile(null, share)
                found = optimize.brentq(
                    lambda ratio, law, seen, share: law(ratio * seen) - 1 + share,
                    0.7,
                    1.4,
                    (law, seen, share),
                    2e-3,
                )
                cells.append(f"{found:.3f}")
            print(f"| `{name}` | {method} | {' | '.join(cells)} |", flush=True)


def tail():
    chances = [1e-2, 1e-3, 1e-4, 2e-5]
    print(f"| Problem | Rows | {' | '.join(f'{chance:g}' for chance in chances)} |\n{'|---' * 6}|")
    cases = [("arc", 1000, 1000), ("shift_10d", 1000, 1000), ("needles", 50, 50)]
    for name, n, m in [*cases, ("arc", 20_000, 5000), ("lognormal", 100, 400), ("arc", 15, 300)]:
        result = null_test(name, n, m, 400_000)
        null = result.null_distribution
        values = np.quantile(null, 1 - np.array(chances))
        cells = [f"{limit_pvalue(result.battery, result.fusion, value, null[:999]):.1e}" for value in values]
        print(f"| `{name}` | {n:,} and {m:,} | {' | '.join(cells)} |", flush=True)


def regimes(runs=2000):
    """X is from p and Y from p + tau (q - p), where q is `arc` with a radius of 0.94."""
    import matplotlib.pyplot as plt

    rng, sizes = np.random.default_rng(62), (100, 1600, 25_600)
    p, q = PROBLEMS["arc"].draw(rng, 20_000, 0.06)
    references = ammd.fit_references(p, q, n_references=32, rng=rng)
    spectrum = ammd.spectrum(p, q, references=references, rng=rng)
    values = np.sqrt(references.weights) * affinities(references.kernel, np.concatenate([p, q]))[:, 0]
    values, rules = values.astype(np.float32), {"4 / n": (4, 1), "4 / √n": (4, 0.5), "2 / ⁴√n": (2, 0.25)}

    def statistic(n, tau):
        x, y = rng.integers(len(p), size=(2, n))
        y += len(p) * (rng.random(n) < tau)
        gap = (np.bincount(x, minlength=len(values)) - np.bincount(y, minlength=len(values))).astype(
            np.float32
        )
        return np.square(gap @ values / n).sum()

    print(
        "| tau | n | Mean of nT: simulated, law | S.d.: simulated, law | Skewness | Power: simulated, law |"
    )
    print("|---" * 6 + "|")
    figure, grid = plt.subplots(1, 3, figsize=(9, 2.8), layout="constrained")
    for axes, (name, (scale, rate)) in zip(grid, rules.items(), strict=True):
        for index, n in enumerate(sizes):
            tau = scale / n**rate
            seen = np.array([statistic(n, tau) for _ in range(runs)])
            law, critical = spectrum.alternative_law(n, tau=tau), spectrum.null_law(n).quantile(0.95)
            skew = np.mean(((seen - seen.mean()) / seen.std()) ** 3)
            print(
                f"| {name} | {n:,} | {n * seen.mean():.3f}, {n * law.mean():.3f} "
                f"| {n * seen.std():.3f}, {n * law.std():.3f} | {skew:.2f} "
                f"| {np.mean(seen > critical):.2f}, {law.sf(critical):.2f} |",
                flush=True,
            )
            edges = np.linspace(*np.quantile(seen, [0, 0.998]), 40)
            axes.hist(n * seen, n * edges, density=True, alpha=0.3, color=f"C{index}", label=f"n = {n:,}")
            heights = -np.diff([law.sf(edge) for edge in edges]) / np.diff(n * edges)
            axes.plot(n * (edges[1:] + edges[:-1]) / 2, heights, color=f"C{index}")
        axes.set(title=f"tau = {name}", xlabel="nT", yticks=[])
    grid[0].legend(frameon=False)
    figure.savefig(IMAGES / "regimes.png", dpi=90)


def coverage(runs=300):
    print("| Problem | Effect | Rows | 95% interval covers |\n|---|---|---|---|")
    for name, effect, n in [("arc", 0, 200), ("arc", 0.02, 200), ("arc", 0.06, 50), ("shift_10d", 1, 300)]:
        rng, draw = np.random.default_rng([63, n]), PROBLEMS[name][0]
        large = draw(rng, 300_000, effect)
        references = ammd.fit_references(*large, n_references=32, rng=rng)
        first, second = (embed(references.kernel, as_cloud(rows, ""))[0] for rows in large)
        true = np.sqrt(references.weights @ np.square(first - second)) if effect else 0
        limits = np.array(
            [ammd.spectrum(*draw(rng, n, effect), references=references).interval() for _ in range(runs)]
        )
        print(
            f"| `{name}` | {effect} | {n} | {np.mean((limits[:, 0] <= true) & (true <= limits[:, 1])):.1%} |"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["quantiles", "tail", "regimes", "coverage"]:
        {"quantiles": quantiles, "tail": tail, "regimes": regimes, "coverage": coverage}[part]()
