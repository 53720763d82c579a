"""`--fail-at` and `--fail-above`, which turn a test into a check that a job can fail."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from typer import Exit, Option

from ammd.cli.console import note
from ammd.errors import InputError

DIFFERENT = 1

FailAt = Annotated[float | None, Option(metavar="P", help="Exit with status 1 if the p-value is at most P.")]
FailAbove = Annotated[
    float | None,
    Option(
        metavar="SIZE",
        help="Exit with status 1 if the size of the difference, from 0 to 1, is surely above SIZE.",
    ),
]


@dataclass(frozen=True)
class Limits:
    """The check fails if either limit is passed."""

    pvalue: float | None
    size: float | None

    def __post_init__(self) -> None:
        if self.pvalue is not None and not 0 < self.pvalue < 1:
            raise InputError(f"--fail-at must be a p-value below 1, such as 0.01; got {self.pvalue:g}.")
        if self.size is not None and not 0 <= self.size < 1:
            raise InputError(
                f"--fail-above must be a share from 0 to below 1, such as 0.05; got {self.size:g}."
            )

    def enforce(self, pvalues: Iterable[float], lower_sizes: Iterable[float]) -> None:
        """Say whether the check passes, and exit if not. Each size is its interval's lower limit."""
        passed, failed = list[str](), list[str]()
        if self.pvalue is not None:
            if any(pvalue <= self.pvalue for pvalue in pvalues):
                failed.append(f"p is at most {self.pvalue:g}")
            else:
                passed.append(f"p is above {self.pvalue:g}")
        if self.size is not None:
            if any(size > self.size for size in lower_sizes):
                failed.append(f"the size is above {self.size:g}")
            else:
                passed.append(f"the size is not shown to be above {self.size:g}")
        if failed:
            note(f"The check fails: {' and '.join(failed)}.")
            raise Exit(DIFFERENT)
        if passed:
            note(f"The check passes: {' and '.join(passed)}.")
