"""The one way over a cohort's clouds."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from itertools import starmap
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from ammd.data.clouds import Cloud
from ammd.parallel import single_threaded_blas, thread_count, thread_results

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # the stage, and how many of how many clouds are done

_FEW_ROWS = 200_000  # in all; threads would spend longer taking turns in Python than they save
_FEW_CLOUDS = 8  # fewer would leave many threads idle, so these share the work within each cloud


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
    results = []
    with single_threaded_blas(), closing(_results(task, clouds, arguments)) as each:
        for result in each:
            results.append(result)
            if progress:
                progress(stage, len(results), len(clouds))
    return results


def _results(
    task: Callable[..., Result], clouds: Sequence[Cloud], arguments: Sequence[Iterable[Any]]
) -> Generator[Result]:
    calls = zip(clouds, *arguments, strict=True)
    # Asked to prefer threads, joblib reports one job whatever the user has set.
    backend, n_jobs = get_active_backend(prefer="threads")[0], get_active_backend()[1]
    if n_jobs is not None or not getattr(backend, "supports_sharedmem", False):
        parallel = Parallel(n_jobs or -1, prefer="threads", return_as="generator")
        yield from parallel(delayed(task)(*call) for call in calls)
    elif _are_few(clouds) or len(clouds) < min(2 * thread_count(), _FEW_CLOUDS):
        yield from starmap(task, calls)
    else:
        yield from thread_results(lambda call: task(*call), calls)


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
