import subprocess
import sys

import numpy as np
import pytest

import ammd
from ammd.kernel import dense
from ammd.kernel.definition import Band, Kernel, LowRankCovariances
from ammd.kernel.devices import summing_on

torch = pytest.importorskip("torch")

from ammd.torch import AMMDLoss, mean_affinity  # noqa: E402


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return request.param


@pytest.fixture(params=["highest", "high"])
def coarse_products(request, device):
    """Programs that train on a GPU often allow TensorFloat-32."""
    torch.set_float32_matmul_precision(request.param if device == "cuda" else "highest")
    yield
    torch.set_float32_matmul_precision("highest")


def shapes(rng, count, width):
    roots = rng.normal(size=(count, width, width))
    return rng.normal(size=(count, width)), roots @ roots.mT + 0.1 * np.eye(width)


def test_mean_affinity_matches_numpy_and_has_right_gradients(rng):
    arrays = rng.normal(size=(30, 3)), *shapes(rng, 4, 3)
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    np.testing.assert_allclose(mean_affinity(*tensors).detach(), ammd.mean_affinity(*arrays), rtol=1e-4)
    assert torch.autograd.gradcheck(mean_affinity, tensors)


@pytest.mark.parametrize("low_rank", [False, True])
def test_sums_on_a_device_match_the_dense_kernel(device, low_rank, rng):
    references, covariances = shapes(rng, 9, 4)
    if low_rank:
        covariances = LowRankCovariances(rng.normal(size=(9, 2, 4)), rng.uniform(0.5, 1, 9))
    kernel = Kernel.from_covariances(references + 1e6, covariances)
    kernel = kernel.with_bands(Band(rng.random(9)), Band(0.5, rng.random(9), normalised=True))
    points, units = rng.normal(1e6, 1, (200, 4)), rng.choice([0, 1, 3], 200)
    values = dense.affinities(kernel, points)
    values = np.concatenate([values, values**2], axis=1)
    expected = [values[units == unit].sum(axis=0) for unit in range(5)]
    for double, tolerance in (False, 1e-4), (True, 1e-8):
        sums = summing_on(device)(kernel, points, units, 5, double=double, squares=True)
        np.testing.assert_allclose(sums, expected, rtol=tolerance)


@pytest.mark.parametrize("thickness", [1, 1e-4])
def test_neither_autocast_nor_a_thin_kernel_costs_accuracy(device, thickness, coarse_products, rng):
    turn = np.linalg.qr(rng.normal(size=(16, 16)))[0]
    root = turn * np.r_[np.full(15, 4), thickness]
    points = rng.normal(size=(40_000, 16)) * np.r_[np.ones(15), thickness] @ turn.T
    points[::2] += 30 * turn[:, -1]
    kernel = Kernel.from_covariances(points[:16], np.tile(root @ root.T, (16, 1, 1)))
    units = rng.integers(3, size=len(points))
    with torch.autocast(device, torch.bfloat16):
        first, second = (summing_on(device)(kernel, points, units, 3) for _ in range(2))
    values = dense.affinities(kernel, points)
    np.testing.assert_allclose(first, [values[units == unit].sum(axis=0) for unit in range(3)], rtol=1e-4)
    assert np.array_equal(first, second)


def test_a_cohort_gives_the_same_answers_on_a_device(device, rng):
    cohort, groups = [rng.normal(shift, 1, (300, 3)) for shift in [0, 0.3] * 4], ["a", "b"] * 4
    usual, moved = (ammd.compare_groups(cohort, groups, rng=0, device=on) for on in (None, device))
    assert moved.pvalue == usual.pvalue
    assert 0 < np.abs(moved.distances - usual.distances).max() < 1e-4 * usual.distances.max()
    np.testing.assert_allclose(
        usual.model.predict(cohort, device=device).probabilities,
        usual.model.predict(cohort).probabilities,
        atol=1e-4,
    )


@pytest.mark.parametrize("device", ["abacus", "cuda:99", "meta"])
def test_a_device_that_cannot_be_used_is_named(device):
    with pytest.raises(ValueError, match=f"cannot use the device '{device}'"):
        ammd.pairwise_distances([np.eye(3), np.eye(3)], device=device)


def test_the_core_works_without_pytorch():
    program = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("torch", name=name)
sys.meta_path.insert(0, Absent())
import numpy as np
from ammd import *
cohort = np.random.default_rng(0).normal(size=(3, 50, 2))
print(pairwise_distances(cohort, features=np.tanh).shape)
try:
    pairwise_distances(cohort, device="cuda")
except ValueError as error:
    print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert lines == ["(3, 3)", "The device 'cuda' needs PyTorch: pip install 'ammd[torch]'."]


def test_the_loss_is_the_u_statistic_of_the_numpy_kernel(rng):
    real, batch = rng.normal(size=(300, 5)), rng.normal(0.3, 1, (16, 5))
    loss = AMMDLoss(real, n_references=10, rng=0)
    for turn in range(2):  # the whole kernel, and then the thin one
        value, fit = loss(torch.tensor(batch)), loss._fits[turn]
        gaps = dense.affinities(fit.kernel, batch) - dense.affinities(fit.kernel, real).mean(axis=0)
        white = gaps.reshape(16, -1) @ fit.whitener.numpy()
        assert float(value) == pytest.approx((white @ white.T)[~np.eye(16, dtype=bool)].mean(), rel=1e-3)


def test_the_loss_is_unbiased(rng):
    real = torch.randn(2000, 2)
    loss = AMMDLoss(real, rng=0).eval()
    values = np.array([float(loss(real[rng.integers(2000, size=20)])) for _ in range(400)])
    assert abs(values.mean()) < 3 * values.std() / 20


@pytest.mark.parametrize("features", [None, torch.nn.Linear(3, 2).double()])
def test_the_loss_passes_gradcheck(features):
    real = torch.randn(100, 3, dtype=torch.float64)
    loss, batch = AMMDLoss(real, features=features, n_references=6, rng=0).eval(), torch.randn_like(real[:20])
    assert torch.autograd.gradcheck(lambda rows: loss(rows, real[:9]), batch.requires_grad_())


def test_a_first_call_under_inference_mode_does_not_stop_training(device):
    loss, batch = AMMDLoss(torch.randn(200, 2), rng=0), torch.randn(40, 2, device=device, requires_grad=True)
    with torch.inference_mode():
        loss(batch.detach())
    loss(batch).backward()
    assert batch.grad.abs().sum() > 0


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("mapped", [False, True])
def test_autocast_leaves_the_loss_as_it_is(device, half, mapped, coarse_products):
    real, batch = torch.randn(500, 5), (torch.randn(64, 5, device=device) + 1).to(half).requires_grad_()
    features = torch.nn.SiLU() if mapped else None
    expected = AMMDLoss(real, features=features, rng=0)(batch.detach().double())
    with torch.autocast(device, half):
        value = AMMDLoss(real, features=features, rng=0)(batch)
        affinity = mean_affinity(batch, batch[:3].float(), torch.eye(5, device=device).repeat(3, 1, 1))
    value.backward()
    assert value.dtype == affinity.dtype == torch.float32
    assert value.item() == pytest.approx(expected.item(), rel=1e-3)
    assert batch.grad.isfinite().all()
    rows = batch.detach().double().cpu().numpy()
    plain = ammd.mean_affinity(rows, rows[:3], np.tile(np.eye(5), (3, 1, 1)))
    np.testing.assert_allclose(affinity.detach().cpu(), plain, rtol=1e-4)


def test_a_compiled_training_step_gives_the_same_losses(device):
    real, batch = torch.randn(200, 2), torch.randn(40, 2, device=device, requires_grad=True)
    plain, inner = (AMMDLoss(real, refresh_every=2, rng=0) for _ in range(2))
    step = torch.compile(lambda rows: inner(2 * rows), backend="inductor" if device == "cuda" else "eager")
    for _ in range(3):
        (value := step(batch)).backward()
        assert value.item() == pytest.approx(plain(2 * batch).item(), rel=1e-4)


def test_references_are_refreshed_only_in_training():
    loss, batch = AMMDLoss(torch.randn(200, 2), refresh_every=2, rng=0), torch.randn(40, 2)
    first, second, third = (float(loss(batch)) for _ in range(3))
    assert first == second != third
    loss.eval()
    assert len({float(loss(batch)) for _ in range(5)}) == 1


@pytest.mark.parametrize("adversarial", [False, True])
def test_a_generator_learns_a_thin_arc(adversarial):
    angles = 3 * torch.rand(2000)
    real = torch.stack([angles.cos(), angles.sin()], dim=1) + 0.01 * torch.randn(2000, 2)
    generator = torch.nn.Sequential(
        torch.nn.Linear(2, 32),
        torch.nn.SiLU(),
        torch.nn.Linear(32, 32),
        torch.nn.SiLU(),
        torch.nn.Linear(32, 2),
    )
    warp = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2), torch.nn.Tanh())
    start = warp[0].weight.detach().clone()
    loss = AMMDLoss(real, features=(lambda rows: rows + 0.3 * warp(rows)) if adversarial else None, rng=0)
    optimiser = torch.optim.Adam(
        [{"params": generator.parameters(), "lr": 0.01}, {"params": warp.parameters(), "maximize": True}]
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, 500)
    for _ in range(500):
        optimiser.zero_grad()
        loss(generator(torch.randn(128, 2))).backward()
        optimiser.step()
        schedule.step()
    made = generator(torch.randn(2000, 2)).detach()
    assert (made.norm(dim=1) - 1).abs().median() < 0.02
    assert made[:, 1].atan2(made[:, 0]).quantile(torch.tensor([0.25, 0.75])).tolist() == pytest.approx(
        [0.75, 2.25], abs=0.2
    )
    assert torch.equal(warp[0].weight, start) != adversarial


@pytest.mark.parametrize(
    ("real", "batch", "message"),
    [
        (np.eye(3), torch.ones(5, 3), "at least 10"),
        (np.full((20, 2), np.nan), torch.ones(5, 2), "real has NaN"),
        (np.ones((20, 2)), torch.ones(5, 3), "rows of 2 columns"),
        (np.ones((20, 2)), np.ones((5, 2)), "must be a tensor of floats"),
    ],
)
def test_bad_input_names_its_cause(real, batch, message):
    with pytest.raises(ValueError, match=message):
        AMMDLoss(real)(batch)


def test_a_network_serves_as_features_and_is_left_as_it_was(rng):
    x, y = rng.normal(size=(2, 200, 4))
    network = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3), torch.nn.Dropout())
    assert ammd.two_sample_test(x, 3 * y, features=network, rng=0).pvalue == 0.001
    assert network.training
    assert not network[1].running_mean.any()
