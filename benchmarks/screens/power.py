"""The hits of a screen beside those of a loop of tests, and its ranking beside the energy distance's."""

import numpy as np
from sklearn.metrics import roc_auc_score

import ammd
from ammd.stats.multiplicity import false_discovery_rates
from benchmarks import harness
from benchmarks.screens import problems


def screens_hits(quick):
    [rng] = harness.generators("screens hits", 1)
    rows, samples, is_changed = problems.screen(rng, 5 if quick else 1000)
    pvalues = {
        "Baseline.screen": ammd.Baseline(rows, rng=rng).screen(samples).pvalue.to_numpy(),
        "A loop of two_sample_test": np.array(
            [ammd.two_sample_test(own, rows, rng=rng).pvalue for own in samples]
        ),
        "E-test": problems.energy_pvalues(rows, samples, rng),
    }
    hits = {name: false_discovery_rates(own) <= harness.LEVEL for name, own in pvalues.items()}
    by_loop = hits["A loop of two_sample_test"] & is_changed
    for name, own in hits.items():
        yield {
            "Method": name,
            "True hits": (own & is_changed).sum(),
            "False hits": (own & ~is_changed).sum(),
            "Share of the loop's true hits": (own & by_loop).sum() / max(by_loop.sum(), 1),
            "Tied at the least p": (pvalues[name] == pvalues[name].min()).sum(),
        }


def screens_ranking(quick):
    count = 3 if quick else 100
    for n, strength in (20, 2), (100, 0.9):
        areas = {name: [] for name in problems.CHANGES}
        for rng in harness.generators(f"screens ranking {n}", 1 if quick else 5):
            rows, same = (
                rng.normal(size=(2000, problems.WIDTH)),
                list(rng.normal(size=(count, n, problems.WIDTH))),
            )
            changed = [
                change(rng.normal(size=same[0].shape), rng, strength)
                for change in problems.CHANGES.values()
                for _ in same
            ]
            ours = ammd.Baseline(rows, rng=rng).screen(same + changed).distance.to_numpy()
            distances = np.array([ours, problems.energy_distances(rows, same + changed)]).reshape(
                2, -1, count
            )
            for index, own in enumerate(areas.values(), 1):
                own.append(
                    [roc_auc_score(np.repeat([0, 1], count), each[[0, index]].ravel()) for each in distances]
                )
        for name, own in areas.items():
            ours, energy = np.mean(own, axis=0)
            yield {
                "Change": name,
                "Rows": n,
                "AUC of our distance": ours,
                "AUC of the energy distance": energy,
            }


if __name__ == "__main__":
    harness.run(__doc__, screens_hits=screens_hits, screens_ranking=screens_ranking)
