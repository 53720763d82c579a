"""Messages about bad input: gathered, so that one run names every fault."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ammd.errors import InputError


class Faults(list[str]):
    @contextmanager
    def gathered(self) -> Iterator[None]:
        """Keep the message of an `InputError`, and carry on after the block."""
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def raise_any(self) -> None:
        if self:
            raise InputError("\n".join(dict.fromkeys(self)))


def require_distinct(owner: str, columns: Iterable[str]) -> None:
    if repeated := [column for column, count in Counter(columns).items() if column and count > 1]:
        raise InputError(f"{owner} has several columns named {quoted(repeated)}.")


def listed(names: Iterable[object], limit: int = 40) -> str:
    names = [str(name) for name in names]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def quoted(names: Iterable[object], limit: int = 40) -> str:
    return listed((repr(str(name)) for name in names), limit)
