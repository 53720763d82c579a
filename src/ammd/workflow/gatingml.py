"""Regions as Gating-ML 2.0, which cytometry programs import."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, SupportsFloat
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from ammd.geometry.gates.rules import Box, Ellipsoid
from ammd.io.filters import parse_rule

if TYPE_CHECKING:
    from ammd.cohort.study import Study
    from ammd.io import FileCloud

GATES_NAME = "gates.xml"

_SPACE = "http://www.isac-net.org/std/Gating-ML/v2.0/"
_PREFIXES = {"gating": "gating", "transforms": "transformations", "data-type": "datatypes"}
_KEPT, _MATRIX = "Kept", "Spillover"


def gating_files(study: Study, clouds: Sequence[FileCloud]) -> dict[str, str]:
    """The text of `GATES_NAME`, and of a further file for each other set of detectors or aligned batch.

    Each file lists the samples that it is for.
    """
    batches = study.alignment.batch_of if study.alignment else {}
    alike: dict[tuple[object, ...], list[FileCloud]] = {}
    for cloud in clouds:
        key = (*cloud.detectors.items(), _compensation(cloud), batches.get(cloud.name))
        alike.setdefault(key, []).append(cloud)
    names = [GATES_NAME, *(f"gates_{number}.xml" for number in range(2, len(alike) + 1))]
    return {name: _Document(study, own).text() for name, own in zip(names, alike.values(), strict=True)}


def _compensation(cloud: FileCloud) -> str:
    if cloud.spillover is None:
        return "uncompensated"
    return "FCS" if cloud.is_fcs and cloud.panel.compensation in ("file", "mixed") else _MATRIX


class _Document:
    def __init__(self, study: Study, clouds: list[FileCloud]) -> None:
        self.study, self.cloud, self.panel = study, clouds[0], clouds[0].panel
        self.detectors = [self.cloud.detectors.get(marker, marker) for marker in study.markers]
        # The study's values are slopes * (the file's transformed values) + shifts.
        self.shifts, ones = np.zeros(len(study.markers)), np.ones(len(study.markers))
        if study.alignment:
            self.shifts, ones = study.alignment.cells(self.cloud.name, np.array([self.shifts, ones]))
        self.slopes = ones - self.shifts
        spaces = {f"xmlns:{prefix}": _SPACE + path for prefix, path in _PREFIXES.items()}
        self.root = Element("gating:Gating-ML", spaces)
        _remark(self.root, "For the samples " + ", ".join(cloud.name for cloud in clouds))

    def text(self) -> str:
        gates = self.study.gates
        if _compensation(self.cloud) == _MATRIX:
            self._add_matrix()
        if any(isinstance(gate.shape, Ellipsoid) for gate in gates.values()):
            self._add_transforms()
        parent = {"gating:parent_id": _KEPT} if self._add_filters() else {}
        for number, gate in gates.items():
            kind = "RectangleGate" if isinstance(gate.shape, Box) else "EllipsoidGate"
            element = SubElement(self.root, f"gating:{kind}", {"gating:id": f"Region_{number}", **parent})
            _remark(element, self.study.regions.at[number, "name"])
            if isinstance(gate.shape, Box):
                self._fill_box(element, gate.shape)
            else:
                self._fill_ellipsoid(element, gate.shape)
        indent(self.root)
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(self.root, "unicode")}\n'

    def _fill_box(self, element: Element, box: Box) -> None:
        if not box.columns:
            self._add_dimension(element, self.detectors[0], min=-np.finfo(np.float32).max)
        for column, low, high in box.sides():
            marker, ends = self.study.markers[column], {"min": low, "max": high}
            limits = {
                end: self.panel.to_instrument(marker, (value - self.shifts[column]) / self.slopes[column])
                for end, value in ends.items()
                if math.isfinite(value)
            }
            self._add_dimension(element, self.detectors[column], **limits)

    def _fill_ellipsoid(self, element: Element, ellipsoid: Ellipsoid) -> None:
        entries = [self.panel.entry(marker) for marker in self.study.markers]
        for column, entry in enumerate(entries):
            dimension = self._add_dimension(element, self.detectors[column])
            if entry.cofactor:
                dimension.set("gating:transformation-ref", f"Arcsinh_{column + 1}")
        scales = self.slopes * [entry.scale or 1 for entry in entries]
        _add_values(
            SubElement(element, "gating:mean"), "coordinate", (ellipsoid.centre - self.shifts) / scales
        )
        matrix = SubElement(element, "gating:covarianceMatrix")
        for row in ellipsoid.covariance / np.outer(scales, scales):
            _add_values(SubElement(matrix, "gating:row"), "entry", row)
        _add_values(element, "distanceSquare", [ellipsoid.radius**2])

    def _add_dimension(self, gate: Element, detector: str, **limits: SupportsFloat) -> Element:
        compensated = self.cloud.spillover is not None and detector in self.cloud.spillover[0]
        settings = {"compensation-ref": _compensation(self.cloud) if compensated else "uncompensated"}
        settings |= {end: f"{float(value):.12g}" for end, value in limits.items()}
        dimension = SubElement(gate, "gating:dimension", {f"gating:{k}": v for k, v in settings.items()})
        SubElement(dimension, "data-type:fcs-dimension", {"data-type:name": detector})
        return dimension

    def _add_transforms(self) -> None:
        """With these T, M and A, the standard's fasinh(x) is arcsinh(x / cofactor)."""
        for column, marker in enumerate(self.study.markers):
            if cofactor := self.panel.entry(marker).cofactor:
                name = {"transforms:id": f"Arcsinh_{column + 1}"}
                values = {"T": cofactor * math.sinh(1), "M": 1 / math.log(10), "A": 0.0}
                settings = {f"transforms:{key}": repr(float(value)) for key, value in values.items()}
                SubElement(
                    SubElement(self.root, "transforms:transformation", name), "transforms:fasinh", settings
                )

    def _add_matrix(self) -> None:
        assert self.cloud.spillover is not None
        detectors, matrix = self.cloud.spillover
        element = SubElement(self.root, "transforms:spectrumMatrix", {"transforms:id": _MATRIX})
        for part, prefix in ("fluorochromes", "Comp-"), ("detectors", ""):
            listed = SubElement(element, f"transforms:{part}")
            for detector in detectors:
                SubElement(listed, "data-type:fcs-dimension", {"data-type:name": prefix + detector})
        for row in matrix:
            spectrum = SubElement(element, "transforms:spectrum")
            for value in row:
                SubElement(spectrum, "transforms:coefficient", {"transforms:value": repr(float(value))})

    def _add_filters(self) -> bool:
        """The thresholds that chose the events, as the regions' parent. Says whether there are any."""
        limits: dict[str, dict[str, float]] = {}
        for rule in map(parse_rule, self.panel.keep):
            if rule.is_threshold and (channel := self.cloud.events.channel(rule.column)) is not None:
                value, own = (
                    rule.numbers()[0],
                    limits.setdefault(self.cloud.source.channels[channel].detector, {}),
                )
                # A gate includes its minimum and leaves out its maximum.
                value += 1e-9 * (abs(value) or 1) if rule.comparison in (">", "<=") else 0
                end, tighter = ("min", max) if rule.comparison[0] == ">" else ("max", min)
                own[end] = tighter(value, own.get(end, value))
        if limits:
            gate = SubElement(self.root, "gating:RectangleGate", {"gating:id": _KEPT})
            for detector, ends in limits.items():
                self._add_dimension(gate, detector, **ends)
        return bool(limits)


def _remark(element: Element, text: str) -> None:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    SubElement(SubElement(element, "data-type:custom_info"), "ammd").text = printable


def _add_values(parent: Element, tag: str, values: Sequence[float] | np.ndarray) -> None:
    for value in values:
        SubElement(parent, f"gating:{tag}", {"data-type:value": repr(float(value))})
