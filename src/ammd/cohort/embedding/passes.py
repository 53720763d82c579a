"""The one way over a cohort's clouds."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from ammd.data.clouds import Cloud
from ammd.parallel import as_worker, single_threaded_blas, thread_count

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # the stage, and how many of how many clouds are done

_FEW_ROWS = 200_000  # in all; joblib takes longer to start and stop than these take to embed


def map_clouds(
    task: Callable[..., Result],
    clouds: Sequence[Cloud],
    *arguments: Iterable[Any],
    stage: str = "",
    progress: Progress | None = None,
) -> list[Result]:
    """`task(cloud, *that cloud's arguments)` for each cloud, in order. The task must be picklable.

    Threads do the work, unless `joblib.parallel_config` names another backend, such as Dask's.
    """
    # Asked to prefer threads, joblib reports one job whatever the user has set.
    backend, n_jobs = get_active_backend(prefer="threads")[0], get_active_backend()[1]
    if n_jobs is None and getattr(backend, "supports_sharedmem", False):
        n_jobs = 1 if _are_few(clouds) or len(clouds) < 2 * thread_count() else thread_count()
        if n_jobs > 1:
            task = partial(as_worker, task)
    parallel = Parallel(n_jobs or -1, prefer="threads", return_as="generator")
    results = []
    with single_threaded_blas():
        for result in parallel(delayed(task)(*call) for call in zip(clouds, *arguments, strict=True)):
            results.append(result)
            if progress:
                progress(stage, len(results), len(clouds))
    return results


def count_rows(clouds: Sequence[Cloud], progress: Progress | None = None) -> np.ndarray:
    if _in_memory(clouds):
        return np.array([cloud.n_rows for cloud in clouds])
    return np.array(map_clouds(_n_rows, clouds, stage="Counting cells", progress=progress))


def _n_rows(cloud: Cloud) -> int:
    return cloud.n_rows


def _in_memory(clouds: Sequence[Cloud]) -> bool:
    return all(isinstance(getattr(cloud, "values", None), np.ndarray) for cloud in clouds)


def _are_few(clouds: Sequence[Cloud]) -> bool:
    return _in_memory(clouds) and sum(cloud.n_rows for cloud in clouds) < _FEW_ROWS
