"""Says where a dimension looks for the members to infer that core would not have."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dwa_core.project.marts.resolved import PERIOD, Mart, Role


class Search(NamedTuple):
    """Represents one fact's use of the dimension, whose rows are searched for missing members."""

    fact: Mart
    role: Role
    stand_ins: list[Mart]
    """The fact reads these facts, which are refreshed only after the dimension. Their own bases are read instead."""

    @property
    def marts(self) -> list[Mart]:
        return [self.fact, *self.stand_ins]


def searches(dimension: Mart, uses: Iterable[tuple[Mart, Role]], marts: Mapping[str, Mart]) -> list[Search]:
    """List the uses that can be searched before the dimension is refreshed."""
    return [
        Search(fact, role, stand_ins)
        for fact, role in uses
        if needs_search(role) and not any(PERIOD in output.formula.terms for output in role.by)
        if (stand_ins := _stand_ins(fact, dimension, marts)) is not None
    ]


def needs_search(role: Role) -> bool:
    return role.dimension.infers and not role.follows_relation


def _stand_ins(mart: Mart, dimension: Mart, marts: Mapping[str, Mart]) -> list[Mart] | None:
    """List the facts whose bases are read in their place, or return None if the mart reads what is known only later."""
    found = []
    for other in (other for other in _read_by(mart, marts) if _follows(other, dimension, marts)):
        later = [role.column.name for role in other.roles] + [technical.column.name for technical in other.technical]
        is_known = not any(re.search(rf"\b{re.escape(name)}\b", mart.query, re.IGNORECASE) for name in later)
        is_known &= not any(term.name in later for role in mart.roles for by in role.by for term in by.formula.terms)
        if other.spec.kind != "fact" or not is_known or (below := _stand_ins(other, dimension, marts)) is None:
            return None
        found += [*below, other]
    return found


def _read_by(mart: Mart, marts: Mapping[str, Mart]) -> list[Mart]:
    return [marts[name] for layer, name in mart.reads if layer == "mart"]


def _follows(mart: Mart, dimension: Mart, marts: Mapping[str, Mart]) -> bool:
    return dimension.name in mart.dependencies or any(
        _follows(other, dimension, marts) for other in _read_by(mart, marts)
    )
