"""Masks what an engine says in its errors, before any other code sees it.

An engine quotes values, and names that were made from values, in more ways than can be listed. So a word is shown only
if it is a name in the failed SQL or in the project, or a common word of error messages outside quotes.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dwa_core.errors import DwaError, TransientError
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.source import MASK
from dwa_core.warehouse.interfaces import AlreadyThereError, DataError, Warehouse, WarehouseError

LEFT_OUT = "it failed on a value. The engine's message is left out, as that value may be sensitive"
_OF_ENGINES = (WarehouseError, DataError, AlreadyThereError, TransientError)
_WORD = re.compile(r"[\w\x80-\U0010ffff]+")
_QUOTED = re.compile(r"""("[^"]*"|`[^`]*`|(?<!\w)'[^']*')""")
_MASKS = re.compile(rf"""{re.escape(MASK)}(?:[^\w"'`,]*?{re.escape(MASK)})+""")
_USUAL = """
a aborted access account active add added administrator after against aggregate alias all allocate allow allowed
already also alter ambiguous an and another answer answered any appear are argument arguments array as at authorized
available be because been before being between bigint binder bindings block boolean both but by bytes call called can
cancel canceled canceling cancelled candidate candidates cannot cascade case cast casts catalog change changed check
clause clauses close closed column columns command commit compare compilation concurrent configuration conflict
connect connection constant constraint consuming contain contains conversion convert could create current data
database databricks date deadlock decimal defined delete denied depend dependency dependent depends deprecated
detected did different directory disabled disk do does double drop duckdb due duplicate duplicated during each edition
either empty enabled end entry eof error exactly exceeded execute exist existing exists expected explicit expression
expressions extension external externalaccess failed failure feature field file files first float following for
foreign format found from full function functions given grant group has have host httppath identifier identity if
implemented in incompatible index input insert instead insufficient integer internal into invalid io is it its join
key lambda large left length like limit line list literal lock login long lost many masking match matches matching may
mean memory might mismatch missing mode more must name named near need needed needs network new no not null number
numeric object objects of on one only open operate operation operations operator or order other out outside overflow
owner parameter parameters parse parser part permission pin please policy position possible postgresql precision
primary privilege privileges procedure process provide provided qualified qualify query range read recognized
reference referenced references refused relation rename replace request required requires reset resolve resolved
result retry return returned returns right role routine row rows run same scalar schema second see select sequence
serialize server session set setting should signs size snowflake space specified specify sql sqlstate ssl statement
string subqueries subquery such suggestion support supported supports syntax system table tables target temporary
terminated terminating text than that the there this time timed timeout timestamp to token too transaction
transactioncontext try type types unable unexpected unexpectedly union unique unknown unresolved unsupported update
usage use used user using valid value values varchar view violates violation warehouse was were when where which while
will window with within without would write wrong you zone
"""


def masked_message(message: str, project: Project, statements: Collection[str] = ()) -> str:
    """Return an engine's message with a mask for each word that is not known to be harmless."""
    usual = set(_USUAL.split())
    words = {word.lower() for word in _WORD.findall(message)}
    names = _names_in(project)
    for sql in statements:
        if any(word in sql.lower() for word in words - names):
            names |= _names_in_sql(sql, project.settings.target.sql_dialect)

    def masked(text: str, known: set[str]) -> str:
        def is_known(word: str) -> bool:
            # Error classes are written like UNRESOLVED_COLUMN.
            return word.lower() in known or (word.isupper() and set(word.lower().split("_")) <= known)

        return _WORD.sub(lambda found: found[0] if is_known(found[0]) else MASK, text)

    parts = (masked(text, names if n % 2 else names | usual) for n, text in enumerate(_QUOTED.split(message)))
    return _MASKS.sub(MASK, "".join(parts))


def _names_in(project: Project) -> set[str]:
    tables = [table for layer in Catalog(project).layers.values() for table in layer.values()]
    names = [
        name for table in tables for name in (table.layer, table.table, *(own.name for own in table.columns.values()))
    ]
    return {name.lower() for name in names}


def _names_in_sql(sql: str, dialect: str) -> set[str]:
    """Return the names and keywords of a statement. Its strings and numbers may be values."""
    import sqlglot

    with suppress(sqlglot.errors.SqlglotError):
        tokens = sqlglot.tokenize(sql, read=dialect)
        texts = (token.text for token in tokens if not re.search("STRING|NUMBER", token.token_type.name))
        return {word.lower() for text in texts for word in _WORD.findall(text) if not word.isdigit()}
    return set()


class MaskedWarehouse:
    """This masks the errors of a warehouse's sessions. Those on connecting can quote no value."""

    def __init__(self, warehouse: Warehouse, project: Project) -> None:
        self.unmasked, self._project = warehouse, project

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unmasked, name)

    @contextmanager
    def session(self, *, is_private: bool = False) -> Iterator[Any]:
        with self.unmasked.session(is_private=is_private) as session:
            yield _MaskedSession(session, self._project)


class _MaskedSession:
    """This wraps whichever method is called, so that a new one is masked without asking for it."""

    def __init__(self, session: object, project: Project) -> None:
        self._session, self._project = session, project

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._session, name)
        return self._wrapped(found) if callable(found) else found

    def _wrapped(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            sent: list[str] = []
            with self._masking(sent):
                result = method(*(_noting(argument, sent) for argument in arguments), **options)
            # The rows of a stream come later, and so may its error.
            is_stream = isinstance(result, tuple) and isinstance(result[-1], Iterator)
            return (*result[:-1], self._batches(result[-1], sent)) if is_stream else result

        return call

    def _batches(self, batches: Iterable[Any], sent: list[str]) -> Iterator[Any]:
        with self._masking(sent):
            yield from batches

    @contextmanager
    def _masking(self, sent: list[str]) -> Iterator[None]:
        try:
            yield
        except DwaError as error:
            if type(error) in _OF_ENGINES and error.unmasked == str(error):
                is_data = isinstance(error, DataError)
                error.mask(LEFT_OUT if is_data else masked_message(str(error), self._project, sent))
            raise


def _noting(argument: Any, sent: list[str]) -> Any:
    """Return an argument as it is, and note the statements in it. Those of an iterator are made one at a time."""

    def noted(statement: object) -> object:
        sent.extend([statement] if isinstance(statement, str) else [])
        return statement

    if isinstance(argument, Iterator):
        return map(noted, argument)
    for item in argument if isinstance(argument, list | tuple) else [argument]:
        noted(item)
    return argument
