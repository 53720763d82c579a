"""What each way of choosing references costs in accuracy, and how tight the bound is."""

from collections import defaultdict
from functools import cache
from itertools import combinations

import numpy as np

import ammd
from ammd.data.clouds import as_cloud
from ammd.kernel.compiled import embed
from benchmarks import harness

CHOICES = [("quadrature", 16), ("quadrature", 32), ("quadrature", 128)]
CHOICES += [("random", 64), ("random", 128), ("spread", 128), ("qr", 128)]


@cache
def cohort(name):
    return harness.shared("cohorts").samples(name)[1]


def samples(name, rng):
    if name == "arc":
        arc = harness.shared("problems").PROBLEMS["arc"]
        return arc.draw(rng, 2000, arc.effect)
    return [cohort(name)[index][:2000] for index in rng.choice(len(cohort(name)), 4, replace=False)]


def errors(name, runs):
    """For each choice, the relative errors of the squared distances, and the bounds over those errors."""
    relative, slack = defaultdict(list), defaultdict(list)
    for rng in harness.generators(f"references {name}", runs):
        clouds = samples(name, rng)
        candidates = ammd.fit_references(*clouds, method="random", rng=rng).candidates
        means = [embed(candidates.everywhere, as_cloud(cloud, ""))[0] for cloud in clouds]
        gaps = np.square([first - second for first, second in combinations(means, 2)])
        for method, count in CHOICES:
            chosen, weights = candidates.rules(method, count, rng)(count)
            error = np.abs(gaps[:, chosen] @ weights - gaps.mean(axis=1))
            relative[method, count] += list(error / gaps.mean(axis=1))
            if method == "quadrature":
                slack[method, count] += list(
                    [candidates.diffusion.bound(chosen, weights, gap) for gap in gaps] / error
                )
    return relative, slack


def theory_references(quick):
    found = {
        name: errors(name, 1 if quick else 15) for name in ["arc", "crohn", "bcrxl"][: 1 if quick else None]
    }
    for choice in CHOICES:
        row = {"References": "{}, {}".format(*choice)}
        row |= {
            f"`{name}`": f"{np.mean(np.square(own[choice])) ** 0.5:.1%}" for name, (own, _) in found.items()
        }
        slack = [value for _, own in found.values() for value in own[choice]]
        yield row | {
            "Bound over error: median, least": f"{np.median(slack):.0f}, {min(slack):.1f}" if slack else ""
        }


if __name__ == "__main__":
    harness.run(__doc__, theory_references=theory_references)
