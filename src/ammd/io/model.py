"""The model file: a ZIP archive of one JSON header and plain NumPy arrays. Opening it runs no code."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ammd import __version__
from ammd.errors import InputError
from ammd.io.outputs import json_text

MODEL_NAME = "model.ammd"
FORMAT_VERSION = 2

_FORMAT = "ammd-model"
_HEADER = "model.json"


def write_model(path: Path | BinaryIO, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Create a model file. The same content gives the same bytes."""
    stamp = {"format": _FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__}
    with zipfile.ZipFile(path, "x") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json_text({**stamp, **header, "arrays": list(arrays)}))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays of a model file, whose version and checksums have been checked."""
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(archive.read(_HEADER))
            if header["format"] != _FORMAT:
                raise InputError(f"its format is {header['format']!r}")
            if header["format_version"] <= FORMAT_VERSION:
                # Reading a member whole verifies its checksum before NumPy trusts the shape in it.
                return header, {
                    name: np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
                    for name in header["arrays"]
                }
        except Exception as error:  # a damaged archive can raise nearly anything
            raise damaged(path, error) from None
    raise InputError(
        f"{path} was written by ammd {header.get('written_by')} in model format {header['format_version']}, "
        f"but ammd {__version__} reads formats up to {FORMAT_VERSION}. Upgrade ammd to use this newer model."
    )


def damaged(path: Path, cause: Exception) -> InputError:
    return InputError(
        f"{path} is damaged, or is not an ammd model ({cause}). Copy it again, or make it afresh."
    )
