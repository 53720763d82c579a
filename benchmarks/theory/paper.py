"""The table and the power curves of Cheng, Cloninger and Coifman (arXiv:1709.05006), from this library.

python benchmarks/paper.py [table] [curves] [spectrum]
"""

import sys

import numpy as np
from power import IMAGES
from problems import shared_problems
from scipy.spatial.distance import cdist

import ammd

PROBLEMS = shared_problems()
PUBLISHED = {"Gaussian": 0.487, "AMMD": 0.900, "Spectral": 1.135}
BANDWIDTH = 2**0.5 * 0.02


def on_arc(rng):
    """100 references at even angles, with radii spread over the band, long along the arc and thin across."""
    angles, radii = np.linspace(0, np.pi / 2, 100), 0.99 + rng.uniform(-0.035, 0.035, (100, 1))
    across = np.c_[np.cos(angles), np.sin(angles)]
    covariances = 0.2**2 * np.eye(2) + (0.02**2 - 0.2**2) * across[:, :, None] * across[:, None, :]
    return {"references": radii * across, "covariances": covariances}


def on_needles(rng):
    """The same for each of the three needles."""
    axes = np.eye(3)[np.arange(99) % 3]
    along = np.linspace(-0.6, 0.6, 99)[:, None]
    references = axes * (1 + along) + (1 - axes) * rng.uniform(-0.035, 0.035, (99, 3))
    return {"references": references, "covariances": np.where(axes, 0.2, 0.02)[:, None, :] ** 2 * np.eye(3)}


def gaussian_gram(points):
    return np.exp(-np.minimum(cdist(points, points, "sqeuclidean") / BANDWIDTH**2, 50))


def statistics(x, y, kernel):
    signs = np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)])
    plain, spectral = (
        ammd.two_sample_test(x, y, method=method, n_permutations=1, rng=0, **kernel).statistic
        for method in ("plain", "spectral")
    )
    # The paper's Gaussian statistic is the biased one, and its spectral one is for functions of unit norm.
    return signs @ gaussian_gram(np.concatenate([x, y])) @ signs, plain, spectral * (len(x) + len(y))


def table(n_kernels=10, runs=200):
    """Where the references fall moves r by about 0.1, so it is averaged over several draws of them."""
    rng, arc, rows = np.random.default_rng(1709), PROBLEMS["arc"].draw, []
    gram = gaussian_gram(arc(rng, 2000, 0)[0])
    gaussian_top = np.linalg.eigvalsh(gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean())[-1] / 2000

    def draw(n, share):
        (x, outer), inner = arc(rng, n, 0), arc(rng, round(share * n), 0.02)[1]
        return x, np.concatenate([outer[len(inner) :], inner])

    for _ in range(n_kernels):
        kernel = on_arc(rng)
        tops = [gaussian_top, ammd.spectrum(*draw(2000, 0), **kernel).eigenvalues[0], 1]
        seen = (
            np.array([[statistics(*draw(200, share), kernel) for _ in range(runs)] for share in (0, 0.5)])
            / tops
        )
        means, spreads = seen.mean(axis=1), seen.std(axis=1, ddof=1)
        rows.append([*means, *spreads, (means[1] - means[0]) / spreads.sum(axis=0)])
    print(
        "| Statistic | Mean, null | Mean, alternative | S.d., null | S.d., alternative | r | r, published |"
    )
    print("|---" * 7 + "|")
    for (name, published), (*moments, r) in zip(PUBLISHED.items(), np.mean(rows, axis=0).T, strict=True):
        print(f"| {name} | {' | '.join(f'{value:.4f}' for value in moments)} | {r:.3f} | {published:.3f} |")


def curves(runs=100):
    import matplotlib.pyplot as plt

    effects, rng = [0, 0.005, 0.01, 0.015, 0.02], np.random.default_rng(5006)
    figure, grid = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    print(f"\n| Problem | Statistic | {' | '.join(map(str, effects))} |\n{'|---' * (len(effects) + 2)}|")
    for axes, (name, place) in zip(grid, {"arc": on_arc, "needles": on_needles}.items(), strict=True):
        kernel = place(rng)
        tests = {
            "Gaussian": {"method": "gaussian", "bandwidth": BANDWIDTH},
            "Anisotropic": {"method": "plain", **kernel},
            "Spectral": {"method": "spectral", **kernel},
            "Kolmogorov-Smirnov": {"method": "ks"},
            "Default, untuned": {},
        }
        samples = [[PROBLEMS[name].draw(rng, 200, effect) for _ in range(runs)] for effect in effects]
        for label, options in tests.items():
            pvalues = [
                [ammd.two_sample_test(*pair, n_permutations=199, rng=rng, **options).pvalue for pair in pairs]
                for pairs in samples
            ]
            powers = np.mean(np.array(pvalues) <= 0.05, axis=1)
            axes.plot(effects, powers, "o-" if options else "k:", label=label)
            print(f"| `{name}` | {label} | {' | '.join(f'{power:.2f}' for power in powers)} |", flush=True)
        axes.set(title=name, xlabel="Displacement", xticks=effects)
    grid[0].set_ylabel("Power at level 0.05")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(IMAGES / "paper.png", dpi=90)


def spectrum():
    rng = np.random.default_rng(0)
    found = ammd.spectrum(*PROBLEMS["arc"].draw(rng, 5000, 0.01), rng=rng)
    found.plot().savefig(IMAGES / "spectrum.png", dpi=80)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["table", "curves", "spectrum"]:
        {"table": table, "curves": curves, "spectrum": spectrum}[part]()
