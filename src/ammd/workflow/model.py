"""A saved classifier with its preprocessing, and what it says of new files."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ammd.cohort.predictor.model import CohortModel
from ammd.errors import InputError
from ammd.io import FileCloud, Panel, open_clouds
from ammd.io.model import MODEL_NAME, damaged, read_model, write_model
from ammd.io.opening import is_path
from ammd.io.options import ReadOptions
from ammd.io.sheet import is_sheet
from ammd.workflow import flags

if TYPE_CHECKING:
    from ammd.cohort.embedding.passes import Progress
    from ammd.cohort.predictor.prediction import Prediction

_log = logging.getLogger("ammd")
_OPTIONS = "separator", "decimal", "header", "tab", "dataset", "compensation"


def save_model(path: Path, model: CohortModel | None, panel: Panel, sample_column: str | None) -> None:
    state, arrays = (None, {}) if model is None else model.to_state()
    write_model(path, {"panel": panel.to_dict(), "sample_column": sample_column, "classifier": state}, arrays)


def load_model(place: Path) -> tuple[CohortModel, Panel, str | None]:
    """The classifier, panel and sample column in a model file, or in a folder of results."""
    path = place / MODEL_NAME if place.is_dir() else place
    if not path.is_file():
        raise InputError(f"There is no model at {path}. Give the folder that `ammd compare --out` wrote.")
    header, arrays = read_model(path)
    if "baseline_version" in header:
        raise InputError(f"{path} is a baseline, not a model. Give it to `ammd screen`.")
    try:
        panel, sample_column = Panel.from_dict(header["panel"]), header["sample_column"]
        if not isinstance(sample_column, str | None):
            raise TypeError("its sample column has no name")
        if header["classifier"] is not None:
            return CohortModel.from_state(header["classifier"], arrays), panel, sample_column
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from None
    raise InputError(f"{path} has no predictor: rerun `ammd compare` with a --group column.")


def _open(files: Any, sample: str | None, trained_on: str | None, options: ReadOptions) -> list[FileCloud]:
    if isinstance(files, list | tuple) and len(files) == 1:
        files = files[0]  # which may be a folder or a sheet
    clouds = open_clouds(files, sample=sample, **options)[1]
    from_sheet = is_path(files) and Path(files).is_file() and is_sheet(Path(files))
    if sample is None and not from_sheet and (sample := flags.sample_column(clouds, trained_on)):
        return open_clouds(files, sample=sample, **options)[1]  # samples must not be pooled
    return clouds


def predict(
    model: str | PathLike[str],
    files: Any,
    *,
    sample: str | None = None,
    batch: str | None = None,
    cache: str | PathLike[str] | None = None,
    device: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> Prediction:
    """Predict new samples with a saved model, as `ammd predict` does. They are read as its own were.

    Parameters
    ----------
    model
        A folder that `compare` wrote, or the model file in it.
    files
        Files, a folder or sample sheet of them, or a long table or AnnData.
    sample
        The column that names the samples within a file; by default, the one that the study had.
    batch
        Where the study aligned batches: the one that these samples belong to, or a new name, under which they
        are aligned together. By default, each is aligned as the study's batch that fits it best.
    cache, device, progress
        As in `compare_groups`.
    **options
        As in `read_clouds`, for how these files are laid out or compensated. The markers, their transforms
        and the filters are the model's.

    Returns
    -------
    Prediction
        A list with a dict for each sample, as from `CohortModel.predict`. Each also has `file`, and
        `share_kept`: the share of its events that the filters kept.
    """
    if not is_path(model):
        raise InputError("The model must be a path: call analysis.save(folder), and give that folder.")
    if fixed := [name for name, value in options.items() if value is not None and name not in _OPTIONS]:
        raise InputError(
            f"{fixed[0]}= cannot be given, since the model reads new samples as it read its own."
        )
    classifier, panel, trained_on = load_model(Path(model))
    clouds = _open(files, sample, trained_on, {**options, "panel": panel})
    prediction = classifier.predict(clouds, batch=batch, progress=progress, cache=cache, device=device)
    for sentence in flags.shares_kept(clouds):
        _log.info(sentence)
    for warning in flags.file_warnings(clouds):
        warnings.warn(warning, stacklevel=2)
    given = [files] if is_path(files) else files if isinstance(files, Sequence) else []
    typed = {Path(file).absolute(): str(file) for file in given if is_path(file)}
    for record, cloud in zip(prediction, clouds, strict=True):
        file = None if cloud.path is None else typed.get(cloud.path.absolute(), str(cloud.path))
        record.update(file=file, share_kept=cloud.quality().share_kept)
    return prediction
