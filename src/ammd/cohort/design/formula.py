"""A formula such as "arm * visit + age": the term to test, and the terms to adjust for."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.design.labels import Factor, Labels, Reader, column, read_covariates
from ammd.cohort.design.layout import products
from ammd.data.kinds import Kind
from ammd.errors import InputError
from ammd.words import joined

if TYPE_CHECKING:
    from formulaic.parser.types import Factor as Expression
    from formulaic.parser.types import Term

_QUOTED = re.compile("`([^`]*)`")


class Terms(NamedTuple):
    tested: list[Factor]  # the factors of the tested term
    covariates: list[Factor]
    others: dict[str, np.ndarray]  # the columns of each further term


def read_design(
    reader: Reader,
    sheet: pd.DataFrame | None,
    formula: str | None,
    test: str | None,
    *,
    covariates: Any,
    subset: Any,
    case: Any,
    **roles: Any,
) -> Labels:
    """The labels that the arguments of `compare_groups` describe. `roles` may name columns of the sheet."""
    if sheet is not None:
        sheet = _as_frame(sheet)
        roles = {role: _column_of(sheet, given) for role, given in roles.items()}
        if isinstance(covariates, str):
            covariates = [covariates]
        if isinstance(covariates, list | tuple) and all(
            isinstance(c, str) and c in sheet for c in covariates
        ):
            covariates = sheet[list(covariates)]
    if formula is None:
        if test is not None:
            raise InputError(f"The test {test!r} names a term of a formula, but there is no formula.")
        labels = Labels.of(reader, **roles, covariates=covariates, subset=subset)
    elif sheet is None:
        raise InputError("A formula needs design=, a table with a row for each cloud.")
    elif roles["groups"] is not None or roles["events"] is not None:
        raise InputError(
            "A formula says what to test, so it takes no groups or events. "
            "To adjust survival for other columns, give them as covariates."
        )
    else:
        tested, adjusted, others = _read_formula(formula, test, sheet, reader)
        adjusted += read_covariates(reader, covariates)
        labels = Labels.assemble(
            reader, tested, adjusted, others, roles["subjects"], roles["batches"], subset=subset
        )
    return labels if case is None else replace(labels, case=labels.position(case))


def columns_named(formula: str) -> list[str]:
    """The columns of a sheet that a formula reads."""
    expressions = (expression for term in _parse(formula) for expression in term.factors)
    if not (names := [name for expression in expressions for name in _arguments(expression)]):
        raise InputError(f"{formula!r} names no column.")
    return list(dict.fromkeys(names))


def _arguments(expression: Expression) -> list[str]:
    """The columns that a factor reads. Without data, formulaic's own list misses those in bs() or poly()."""
    from formulaic.transforms import TRANSFORMS

    if expression.eval_method.value == "lookup":
        return [expression.expr]
    nodes = list(ast.walk(ast.parse(_QUOTED.sub("None", expression.expr))))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return list(
        dict.fromkeys([*_QUOTED.findall(expression.expr), *(n for n in names if n not in TRANSFORMS)])
    )


def _read_formula(formula: str, test: str | None, sheet: pd.DataFrame, reader: Reader) -> Terms:
    """A term is adjusted for every other, save for the interactions that contain it (a test of type II)."""
    if missing := [name for name in columns_named(formula) if name not in sheet]:
        raise InputError(
            f"The formula names {joined(map(repr, missing))}, but the design's columns are "
            f"{joined(map(repr, sheet.columns), 20)}."
        )
    terms = _parse(formula)
    tested = _tested_term(terms, test)
    values = {
        name: column(sheet[name], reader.names, reader.keyed, name, complete=False)
        for name in columns_named(formula)
    }
    table = pd.DataFrame(values).infer_objects()

    def evaluate(expression: Expression, *, is_tested: bool = False) -> Factor | np.ndarray:
        if expression.expr not in sheet:
            return _evaluate(expression, table, reader)
        given = sheet[expression.expr]
        factor = reader.factor(expression.expr, given)
        # To name a column of numbers in a formula's test is to ask for a slope; C() makes it categories.
        if is_tested and len(factor.levels) > 2 and given.dtype.kind in "iuf":
            return reader.factor(expression.expr, given, kind=Kind.NUMBER)
        return factor

    factors = []
    for expression in tested.factors:
        if not isinstance(factor := evaluate(expression, is_tested=True), Factor):
            raise InputError(
                f"{expression.expr} gives several columns, so it can be adjusted for but not tested."
            )
        factors.append(factor)
    covariates, others = [], {}
    for term in terms:
        # The tested term's own parts are adjusted for when the design is laid out.
        if set(term.factors) >= set(tested.factors) or set(term.factors) < set(tested.factors):
            continue
        parts = [evaluate(expression, is_tested=expression in tested.factors) for expression in term.factors]
        if len(parts) == 1 and isinstance(parts[0], Factor):
            covariates.append(parts[0])
        else:
            others[str(term)] = reduce(products, map(_columns, parts))
    return Terms(factors, covariates, others)


def _as_frame(sheet: Any) -> pd.DataFrame:
    if isinstance(sheet, Mapping):
        return pd.DataFrame(sheet)
    if isinstance(sheet, pd.DataFrame):
        return sheet
    import narwhals as nw

    if (frame := nw.from_native(sheet, eager_only=True, pass_through=True)) is sheet:
        raise InputError(f"design= takes a table with a row for each cloud, not a {type(sheet).__name__}.")
    return frame.to_pandas()


def _column_of(sheet: pd.DataFrame, given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if given not in sheet:
        raise InputError(f"The design has no column {given!r}, but {joined(map(repr, sheet.columns), 20)}.")
    return sheet[given]


def _parse(formula: str) -> list[Term]:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    if not isinstance(formula, str):
        raise InputError(f"A formula is text, such as 'arm * visit + age', not a {type(formula).__name__}.")
    try:
        parsed = Formula(formula.strip().removeprefix("~"))
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        hint = " Name the subjects apart from the formula." if "|" in formula else ""
        raise InputError(f"The formula {formula!r} cannot be read: {reason}.{hint}") from None
    if not isinstance(parsed, SimpleFormula):
        raise InputError(
            f"The formula {formula!r} must be one sum of terms, such as 'arm * visit + age'. The cells are "
            "its left side, and the subjects are named apart from it."
        )
    if not (terms := [term for term in parsed if term.degree > 0]):
        raise InputError(f"The formula {formula!r} has no term.")
    return terms


def _tested_term(terms: Sequence[Term], test: str | None) -> Term:
    choices = joined(repr(str(term)) for term in terms)
    if test is None:
        if all(set(term.factors) <= set(terms[-1].factors) for term in terms):
            return terms[-1]
        raise InputError(f"Say which term to test (--test): the formula has {choices}.")
    wanted = _parse(test)
    for term in terms:
        if len(wanted) == 1 and _names(term) == _names(wanted[0]):
            return term
    raise InputError(f"The test {test!r} is not one of the formula's terms, which are {choices}.")


def _names(term: Term) -> set[str]:
    """The factors of a term, with "dose" standing for "C(dose)" too."""
    texts = (factor.expr for factor in term.factors)
    return {text[2:-1] if text.startswith("C(") else text for text in texts}


def _evaluate(expression: Expression, table: pd.DataFrame, reader: Reader) -> Factor | np.ndarray:
    """A call such as log(dose), C(visit) or bs(age, df=3). Samples that lack an argument get no value."""
    from formulaic import SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser.types import Term

    arguments = _arguments(expression)
    try:
        with np.errstate(all="ignore"):
            matrix = SimpleFormula([Term([expression])]).get_model_matrix(
                table[arguments].dropna().infer_objects(),
                ensure_full_rank=False,
                na_action="ignore",
                context={},
            )
    except (FormulaicError, TypeError, ValueError) as error:
        raise InputError(f"{expression.expr} in the formula cannot be worked out: {error}") from None
    kind, state = matrix.model_spec.encoder_state[expression.expr]
    values = pd.DataFrame(matrix.to_numpy(float), matrix.index)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        names = (reader.names[row] for row in values.index[~finite])
        raise InputError(f"{expression.expr} in the formula is not finite for {joined(names)}.")
    if kind.value == "categorical":
        codes = values.idxmax(axis=1).reindex(table.index, fill_value=-1).to_numpy(int)
        name = arguments[0] if len(arguments) == 1 else expression.expr
        return Factor(name, codes, tuple(pd.Index(state["categories"]).tolist()))
    values = values.reindex(table.index)
    if values.shape[1] == 1:
        return Factor(expression.expr, values[0].to_numpy(), ())
    return (values / values.std().replace(0, 1)).to_numpy()


def _columns(part: Factor | np.ndarray) -> np.ndarray:
    return np.where(part.known[:, None], part.columns(), np.nan) if isinstance(part, Factor) else part
