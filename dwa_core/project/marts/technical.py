"""Gives a mart the technical columns that its configurations ask for."""

import re
from collections.abc import Iterator, Sequence

from dwa_core.project.marts.bases import Basis
from dwa_core.project.marts.resolved import Formula, OutputColumn, TechnicalColumn, Term
from dwa_core.project.resolve.bindings import reported, spelled
from dwa_core.project.resolve.expressions import ExpressionError, with_names
from dwa_core.project.spec import configurations as names
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.configurations import BUILT_IN, EffectiveConfiguration
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.naming import Namespace
from dwa_core.project.spec.problems import Declared, Problems
from dwa_core.project.spec.settings import Settings
from dwa_core.project.spec.technical_columns import INFERRED, MEMBER_START, ROW_SOURCE
from dwa_core.project.spec.types import BOOLEAN, SHA1, TIMESTAMP, VARCHAR, DataType, Kind

_OWN_VALUES = {
    names.START: MEMBER_START.name,
    names.END: "dwa_end",
    names.IS_CURRENT: "dwa_is_current",
    names.IS_INFERRED: INFERRED.name,
    names.IS_DELETED: "dwa_is_deleted",
    names.AUDIT_ID: "dwa_audit_id",
    names.RECORD_SOURCE: ROW_SOURCE.name,
}
"""By configuration: the name under which a refresh's SQL works out the value that DWA gives it."""


def technical_identity(configuration: str) -> str:
    """Return the identity of a configuration's column, which no other column of a mart can have."""
    return f"of {configuration}"


def is_technical(identity: str) -> bool:
    return identity.startswith(technical_identity(""))


class TechnicalResolver:
    """Resolves the configurations of one mart into its technical columns."""

    def __init__(
        self,
        declared: Declared[MartSpec],
        basis: Basis,
        values: Sequence[OutputColumn],
        settings: Settings,
        problems: Problems,
    ) -> None:
        self._spec, self._place, self._basis, self._values = declared.item, declared.place, basis, values
        self._settings, self._problems = settings, problems
        self._attribute = "factAttribute" if self._spec.is_fact else "dimAttribute"

    def of(self, configurations: Sequence[EffectiveConfiguration], columns: Namespace) -> Iterator[TechnicalColumn]:
        for configuration in configurations:
            mode = configuration.spec.fact_attribute if self._spec.is_fact else configuration.spec.dim_attribute
            if mode == "Ignore" or not self._applies(configuration.spec.name):
                continue
            spec = configuration.spec
            name = self._settings.naming.column(spec.column_name or spec.name)
            column = Column(name, spec.data_type or VARCHAR, spec.description, technical_identity(spec.name))
            columns.claim(
                column.name, f"{spec.name} of {self._spec.name}", configuration.place("columnName", self._place)
            )
            default = formula = None
            with reported(self._problems, configuration.place("default", configuration.place("dataType", self._place))):
                default = _constant(spec.default, column.type)
                default = _hexadecimal(default) if default and mode == "Hash" and column.type == SHA1 else default
            with reported(
                self._problems,
                configuration.place("sqlSourceExpression", configuration.place(self._attribute, self._place)),
            ):
                formula = self._formula(configuration, column) if mode in ("Derived", "Source") else None
                if mode == "Hash" and column.type not in (VARCHAR, SHA1):
                    raise ExpressionError(
                        f"the hash {spec.name} is text or bytes, not {column.type}",
                        "Set its dataType to Varchar or Binary(20).",
                    )
            hashed = self._hashed(spec.name) if mode == "Hash" else ()
            fallback = Formula((self._term(spec.name),)) if spec.name in _OWN_VALUES else None
            place = configuration.place(
                "sqlSourceExpression",
                configuration.place("dataType", configuration.place(self._attribute, self._place)),
            )
            yield TechnicalColumn(spec.name, column, mode, default, formula, hashed, fallback, place)

    def bound(self, configuration: EffectiveConfiguration) -> str:
        """Return a configuration's default as a timestamp, which is the start or the end of time."""
        with reported(self._problems, configuration.place("default", self._place)):
            return _constant(configuration.spec.default, TIMESTAMP) or ""
        return ""

    def _applies(self, name: str) -> bool:
        if name == names.IS_INFERRED:
            return self._spec.kind != "date" and self._spec.infer_members
        return name not in (names.HASH_1, names.HASH_2) or bool(self._hashed(name))

    def _hashed(self, name: str) -> tuple[OutputColumn, ...]:
        excluded = {names.HASH_1: True, names.HASH_2: False}.get(name)
        return tuple(output for output in self._values if output.is_versioned is not excluded)

    def _formula(self, configuration: EffectiveConfiguration, column: Column) -> Formula:
        spec = configuration.spec
        if spec.name == names.START and not column.type.has_day:
            raise ExpressionError(f"{spec.name} is {column.type}", "Set its dataType to Timestamp or Date.")
        if getattr(spec, "fact_attribute" if self._spec.is_fact else "dim_attribute") == "Source":
            return Formula((self._basis.term(spec.column_name or spec.name, column.name),))
        if text := spec.sql_source_expression:
            formula = Formula(with_names(text, self._settings.target.sql_dialect, self._term, may_vary=True), text)
            if len({term.alias == "v" for term in formula.terms}) > 1:
                raise ExpressionError("the SQL names both configurations and the source's columns", "Use one kind.")
            return formula
        if spec.name not in _OWN_VALUES:
            raise ExpressionError(f"{spec.name} is Derived, but from nothing", "Give it a sqlSourceExpression.")
        if spec.name == names.IS_DELETED and self._spec.is_fact and self._spec.sql:
            raise ExpressionError(
                "a fact that is built on sql keeps no deleted rows", f"Override {spec.name}_FactAttribute with Ignore."
            )
        return Formula((self._term(spec.name),))

    def _term(self, name: str) -> Term:
        """Return what a name means. That of a built-in configuration stands for the value that DWA would give it."""
        if name in _OWN_VALUES:
            return Term("v", _OWN_VALUES[name], DataType.parse(BUILT_IN[name][0]))
        return self._basis.term(name)


def _hexadecimal(text: str) -> str:
    """Return the 40 digits of a SHA-1 column's default."""
    if not (match := re.fullmatch(r"(?i)(?:0x)?([0-9a-f]{1,40})", text)):
        raise ExpressionError(f'the default "{text}" is not a value of Binary(20)', "Write hexadecimal digits.")
    return match[1].zfill(40)


def _constant(text: str | None, wanted: DataType) -> str | None:
    """Return a default in its standard spelling. It may be written as in SQL: in quotes, and a Boolean as 0 or 1."""
    if text is None:
        return None
    text = text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text
    if wanted == BOOLEAN or wanted.kind is Kind.INTEGER:
        pairs = [("0", "false"), ("1", "true")]
        text = dict(pairs if wanted == BOOLEAN else [pair[::-1] for pair in pairs]).get(text.lower(), text)
    try:
        return spelled(text, wanted)
    except (ValueError, ArithmeticError):
        raise ExpressionError(
            f'the default "{text}" is not a value of {wanted}', "Change it, or the dataType."
        ) from None
