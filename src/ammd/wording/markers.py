"""Markers' names as a legend or a sentence gives them."""

import re
from collections import Counter
from collections.abc import Sequence

# A dye, a detector named by its laser and wavelength, or a metal isotope.
_LABEL = (
    r"FITC|PE|APC|PerCP|ECD|PC[57]|AmCyan|(?:Pacific|Pac) ?(?:Blue|Orange)|Alexa|Qdot|Spark"
    r"|(?:BU?V|BB|AF|Ax|eFluor ?|UV|YG|[VBGYR])\d{3}|\d{2,3}[A-Z][a-z]?(?:Di)?|[A-Z][a-z]\d{3}Di"
)
_AFTER_MARKER = re.compile(rf"(?:[ _-]| ?\()(?:{_LABEL})(?![a-z]|[A-Z]{{2}}).*")
_BEFORE_MARKER = re.compile(r"^(?:\d{2,3}[A-Z][a-z]?|[A-Z][a-z]\d{3})(?:Di)?[ _-]")


def short_names(markers: Sequence[str]) -> list[str]:
    """Each marker without its dye, detector or metal, unless that would give two of them one name.

    >>> short_names(["PD1 Y710-PC5.5-H", "CD45-ECD", "142Nd_CD19", "HLA-DR", "FSC-A", "CD3 PE", "CD3 APC"])
    ['PD1', 'CD45', 'CD19', 'HLA-DR', 'FSC-A', 'CD3 PE', 'CD3 APC']
    """
    short = [_AFTER_MARKER.sub("", _BEFORE_MARKER.sub("", marker)) for marker in markers]
    uses = Counter(short)
    return [name if name and uses[name] == 1 else marker for name, marker in zip(short, markers, strict=True)]
