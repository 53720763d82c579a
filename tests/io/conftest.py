from itertools import count

import numpy as np
import pytest

MARKERS = ("CD3", "CD4", "CD8")


def _encode(values, kinds, bits, byte_order):
    """Value by value, in plain Python, so that nothing is shared with the reader."""
    if kinds[0] == "A":
        return "".join(
            f"{int(v)} " if b == "*" else f"{int(v):0{b}}"
            for r in values
            for v, b in zip(r, bits, strict=True)
        ).encode()
    little = byte_order.startswith("1")
    if any(width % 8 for width in bits):
        fields = [
            f"{int(v):0{b}b}"[:: -1 if little else 1]
            for row in values
            for v, b in zip(row, bits, strict=True)
        ]
        return np.packbits(list(map(int, "".join(fields))), bitorder="little" if little else "big").tobytes()
    if set(kinds) == {"F"} and byte_order == "1,2,3,4":
        return np.asarray(values, "<f4").tobytes()
    encoded = []
    for row in values:
        for value, kind, width in zip(row, kinds, bits, strict=True):
            raw = (
                int(value).to_bytes(width // 8, "little")
                if kind == "I"
                else np.array(value, f"<f{width // 8}").tobytes()
            )
            encoded.append(raw if little else raw[2:] + raw[:2] if byte_order == "3,4,1,2" else raw[::-1])
    return b"".join(encoded)


def _fcs_bytes(
    values, markers=MARKERS, detectors=None, *, kinds="F", bits=32, byte_order="1,2,3,4", version="3.1",
    delimiter="/", keywords=None, raw="", gap=0, header=(0, 0), text=(0, 0), chained=False,
):  # fmt: skip
    """One data set. `header` and `text` move the DATA offsets that each gives, and None leaves them out.

    A keyword that is None is left out. `raw` goes into TEXT as it stands, before the given keywords.
    """
    width = np.shape(values)[1]
    kinds, bits = kinds * (width // len(kinds)), bits if isinstance(bits, list) else [bits] * width
    data = _encode(values, kinds, bits, byte_order)
    given = keywords or {}
    fields = {"$BYTEORD": byte_order, "$DATATYPE": kinds[0], "$MODE": "L", "$PAR": width, "$TOT": len(values)}
    for n, (marker, kind, size) in enumerate(zip(markers, kinds, bits, strict=True), 1):
        fields |= {f"$P{n}N": detectors[n - 1] if detectors else f"{marker}-A", f"$P{n}S": marker or None}
        fields |= {f"$P{n}B": size, f"$P{n}E": "0,0", f"$P{n}R": 2**size if kind == "I" else 262144}
        fields[f"$P{n}DATATYPE"] = kind if kind != kinds[0] else None

    def pairs(items):
        escaped = ((k, str(v).replace(delimiter, 2 * delimiter)) for k, v in items.items() if v is not None)
        return "".join(f"{name}{delimiter}{value}{delimiter}" for name, value in escaped)

    def segment(start):
        end = start + len(data) - 1
        offsets = {"$BEGINDATA": start + text[0], "$ENDDATA": end + text[1]} if text else {}
        offsets["$NEXTDATA"] = end + 1 if chained else 0
        own = {name: f"{value:09}" for name, value in offsets.items()} | fields
        return (
            delimiter + pairs({k: v for k, v in own.items() if k not in given}) + raw + pairs(given)
        ).encode()

    text_end = 57 + len(segment(0))
    start = text_end + 1 + gap
    in_header = (start + header[0], start + len(data) - 1 + header[1]) if header else (0, 0)
    head = f"FCS{version}    " + "".join(f"{offset:8}" for offset in (58, text_end, *in_header, 0, 0))
    return head.encode() + segment(start) + b" " * gap + data


@pytest.fixture(scope="session")
def fcs_bytes():
    return _fcs_bytes


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Put bytes or text into a file of the given name, in a new folder."""
    root, numbers = tmp_path_factory.mktemp("files"), count()

    def write(content, name="tube.fcs"):
        (folder := root / str(next(numbers))).mkdir()
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


@pytest.fixture(scope="session")
def fcs(save):
    return lambda *args, name="tube.fcs", **options: save(_fcs_bytes(*args, **options), name)


@pytest.fixture
def events(rng):
    """Three markers of conventional flow, with noise about zero."""
    return (150 * np.sinh(rng.normal(1, 1.5, (400, 3)))).astype(np.float32)
