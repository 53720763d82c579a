"""The table of Cheng, Cloninger and Coifman (arXiv:1709.05006), and the manual's picture of a spectrum."""

import numpy as np
from scipy.spatial.distance import cdist

import ammd
from benchmarks import harness

PROBLEMS = harness.shared("problems").PROBLEMS
PUBLISHED = {"Gaussian": 0.487, "AMMD": 0.900, "Spectral": 1.135}
BANDWIDTH = 2**0.5 * 0.02


def on_arc(rng):
    """100 references at even angles, with radii spread over the band, long along the arc and thin across."""
    angles, radii = np.linspace(0, np.pi / 2, 100), 0.99 + rng.uniform(-0.035, 0.035, (100, 1))
    across = np.c_[np.cos(angles), np.sin(angles)]
    covariances = 0.2**2 * np.eye(2) + (0.02**2 - 0.2**2) * across[:, :, None] * across[:, None, :]
    return {"references": radii * across, "covariances": covariances}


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


def theory_paper(quick):
    """Where the references fall moves r by about 0.1, so it is averaged over several draws of them."""
    n_kernels, runs = (1, 2) if quick else (10, 100)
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
    names = "Mean, null", "Mean, alternative", "S.d., null", "S.d., alternative", "r"
    for (name, published), values in zip(PUBLISHED.items(), np.mean(rows, axis=0).T, strict=True):
        yield {"Statistic": name, **dict(zip(names, values, strict=True)), "r, published": published}


def theory_picture(quick):
    rng = np.random.default_rng(0)
    if not quick:
        found = ammd.spectrum(*PROBLEMS["arc"].draw(rng, 5000, 0.01), rng=rng)
        found.plot().savefig(harness.IMAGES / "spectrum.png", dpi=80)
    return []


if __name__ == "__main__":
    harness.run(__doc__, theory_paper=theory_paper, theory_picture=theory_picture)
