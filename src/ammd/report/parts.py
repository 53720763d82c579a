"""A page's data is gathered in parts, each of which can add figures, tables and things to choose."""

from ammd.report.packing import Json

Part = dict[str, Json]


def gather(*parts: Part) -> Part:
    """All the parts as one. Dicts under the same key are merged, at any depth."""
    whole: Part = {}
    for part in parts:
        for key, value in part.items():
            whole[key] = gather(whole[key], value) if key in whole else value
    return whole
