"""Small generators trained for equal CPU time with the AMMD loss and with a Gaussian MMD loss.

Errors are measured against rows that were not trained on, by two measures that use no kernel.
"""

import time
import timeit
from functools import partial
from itertools import product

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits
from torch import nn

import ammd
from ammd.torch import AMMDLoss
from benchmarks import harness

SAMPLE = harness.SHARED / "data/bcrxl/PBMC8_30min_patient2_Reference.fcs"
LINEAGE = ["CD3", "CD45", "CD4", "CD20", "CD33", "CD123", "CD14", "IgM", "HLA-DR", "CD7"]
LATENT = 12


def spiral(rng):
    """One and a half turns, with a thickness of 2% of the radius."""
    turn = rng.uniform(0.5, 2, (20_000, 1))
    return turn * np.hstack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)]) + rng.normal(
        0, 0.025, (20_000, 2)
    )


def cytometry(rng):
    return rng.permutation(ammd.read_cloud(SAMPLE)[LINEAGE].to_numpy(float))


class GaussianMMD(nn.Module):
    """The unbiased squared MMD, summed over bandwidths that are multiples of the median distance."""

    def __init__(self, real, features=None, multiples=(1 / 4, 1 / 2, 1)):
        super().__init__()
        self.real, self.features = real, features
        self.rates = -1 / (torch.tensor(multiples) * float(np.median(pdist(real[:1000])))) ** 2

    def total(self, x, y):
        squares = torch.addmm(x.square().sum(1, keepdim=True) + y.square().sum(1), x, y.T, alpha=-2)
        return (self.rates[:, None, None] * squares).clamp(min=-60).exp().sum()

    def forward(self, generated):
        n = len(generated)
        x, y = generated, self.real[torch.randint(len(self.real), (n,))]
        if self.features is None:  # the real rows' own term has no gradient
            return self.total(x, x) / (n * (n - 1)) - 2 * self.total(x, y) / n**2
        x, y = self.features(x), self.features(y)
        return (self.total(x, x) + self.total(y, y)) / (n * (n - 1)) - 2 * self.total(x, y) / n**2


def network(inputs, outputs, layers=3):
    hidden = [part for size in (inputs, *[64] * (layers - 1)) for part in (nn.Linear(size, 64), nn.SiLU())]
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


class Critic(nn.Module):
    """A bounded warp of the rows, so that raising the loss can neither hide a column nor blow one up."""

    def __init__(self, width):
        super().__init__()
        self.warp = network(width, width, layers=2)

    def forward(self, rows):
        return rows + 0.3 * self.warp(rows).tanh()


def train(real, make_loss, adversarial, batch, rate, seconds):
    """Adam, with a rate that falls to 0 as the time runs out. Fitting the loss counts as time."""
    generator = network(LATENT, real.shape[1])
    critic = Critic(real.shape[1]) if adversarial else None
    groups = [{"params": generator.parameters()}]
    groups += [{"params": critic.parameters(), "maximize": True}] if adversarial else []
    optimiser, start = torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True), time.process_time()
    loss, steps = make_loss(real, features=critic), 0
    while (spent := (time.process_time() - start) / seconds) < 1:
        for group, share in zip(optimiser.param_groups, (1, 0.1), strict=False):
            group["lr"] = share * rate * (1 - spent)
        optimiser.zero_grad()
        loss(generator(torch.randn(batch, LATENT))).backward()
        optimiser.step()
        steps += 1
    with torch.no_grad():
        return generator(torch.randn(20_000, LATENT)).numpy(), steps


def errors(made, held_out):
    """The sliced Wasserstein distance, and how far above chance the nearest neighbour tells the two apart."""
    directions = np.random.default_rng(0).standard_normal((made.shape[1], 50))
    directions /= np.linalg.norm(directions, axis=0)
    shares = (np.arange(500) + 0.5) / 500
    first, second = (np.quantile(rows @ directions, shares, axis=0) for rows in (made, held_out))
    count = min(len(made), len(held_out), 4000)
    both = np.r_[made[:count], held_out[:count]]
    neighbours = KDTree(both).query(both, 2)[1][:, 1]
    return np.abs(first - second).mean(), np.mean(
        (neighbours < count) == (np.arange(2 * count) < count)
    ) - 0.5


def halves(draw):
    rows = draw(np.random.default_rng(0))
    return np.array_split((rows - rows.mean(axis=0)) / rows.std(axis=0), 2)


def torch_training(quick):
    """The Gaussian loss has the batch size and bandwidths that served it best. The AMMD has its defaults."""
    problems = {"spiral": (spiral, (1 / 64, 1 / 32, 1 / 16, 1 / 4, 1))}
    problems |= {} if quick else {"cytometry": (cytometry, (1 / 4, 1 / 2, 1))}
    seconds, seeds = (0.02, [100]) if quick else (4, [100, 101, 102])

    def row(data, loss, steps, distance, accuracy):
        measures = {"Sliced Wasserstein": f"{distance:.3f}", "Neighbour's excess accuracy": f"{accuracy:.3f}"}
        return {"Data": data, "Loss": loss, "Steps": int(steps), **measures}

    for name, (draw, multiples) in problems.items():
        rows, held_out = halves(draw)
        real = torch.tensor(rows, dtype=torch.float32)
        train(real, AMMDLoss, False, 256, 0.01, 0.02)  # loads the compiled code
        yield row(name, "the training rows", 0, *errors(rows, held_out))
        for adversarial, ours in product((False, True), repeat=2):
            results = []
            for seed in seeds:
                torch.manual_seed(seed)
                loss = partial(AMMDLoss, rng=seed) if ours else partial(GaussianMMD, multiples=multiples)
                made, steps = train(real, loss, adversarial, 256 if ours else 128, 0.01, seconds)
                results.append((steps, *errors(made, held_out)))
            label = f"{'AMMD' if ours else 'Gaussian'}, {'adversarial' if adversarial else 'fixed'}"
            yield row(name, label, *np.median(results, axis=0))


def torch_batches(quick):
    real = torch.randn(10_000, 10)
    losses = {"AMMD, ms": AMMDLoss(real, rng=0).eval(), "Gaussian, ms": GaussianMMD(real)}

    def milliseconds(loss, batch):
        return 1e3 * min(
            timeit.repeat(lambda: loss(batch).backward(), timer=time.process_time, number=1, repeat=4)
        )

    for size in [64] if quick else [256, 1024, 4096]:
        batch = torch.randn(size, 10, requires_grad=True)
        yield {"Batch of 10 columns": size} | {
            name: milliseconds(loss, batch) for name, loss in losses.items()
        }


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        harness.run(__doc__, torch_training=torch_training, torch_batches=torch_batches)
