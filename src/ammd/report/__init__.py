"""Results as web pages that are one file and work offline.

Python gathers plain data and fills the templates. In the browser, the files in `scripts` draw it with Plotly.
"""

_OPENING = '<!doctype html>\n<html lang="en" data-ammd="{}">'


def is_test_report(content: bytes) -> bool:
    """Whether a file is a report of `ammd test` or `ammd screen`, which a later one may replace."""
    return content.startswith(tuple(_OPENING.format(kind).encode() for kind in ("test", "screen")))
