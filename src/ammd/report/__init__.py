"""Results in plain words, and as web pages that are one file and work offline."""


def is_test_report(content: bytes) -> bool:
    """Whether a file is a report of `ammd test`, which a later one may replace."""
    return content.startswith(b'<!doctype html>\n<html lang="en" data-ammd="test">')
