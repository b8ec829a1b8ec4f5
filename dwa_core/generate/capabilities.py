"""Lists what each engine can do. Templates read this as `can`, and never test an engine's name."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """This says what one engine can do. The defaults are those of standard SQL."""

    extends: tuple[str, ...] = ()
    """The dialects that its own is laid over, after the base."""
    work_prefix: str = ""
    """What the name of a temporary table starts with."""
    nests_queries: bool = True
    """A WITH may stand inside another."""
    has_transactions: bool = True
    writes_side_by_side: bool = True
    """Two transactions can change different rows of one table."""
    pays_per_statement: bool = False
    """Even the smallest statement takes a good part of a second, so it pays to do some work twice to spare one."""
    ddl_commits: bool = False
    """DDL ends a transaction, so it cannot be rolled back."""
    merges_rows: bool = False
    """Rows are put in place of others by one statement, so those need not be deleted first."""
    moves_rows: bool = False
    """One statement can insert the rows that it deletes from another table, so they are looked up only once."""
    keeps_files: bool = False
    """Published rows are files under a view, not a table."""
    has_tags: bool = False
    """It has tags and masks. Without them, comments carry the classification."""
    masks_results_only: bool = False
    """A filter sees through a mask, so readers could guess a masked value."""
    grants_columns: bool = False
    enforces_keys: bool = True
    has_inline_comments: bool = False
    copies_on_comment: bool = False
    """Each comment on a column keeps a copy of its table's whole definition in memory until the commit."""
    binds_views: bool = False
    """A view holds on to what it reads, and can only be replaced by one that has the same columns first."""
    alters_types: bool = True
    """`ALTER COLUMN` can make every widening."""
    alters_key_types: bool = True
    """It can do so in a column that has a constraint."""
    stores_intervals: bool = True
    matches_patterns: bool = True
    """It has regular expressions."""
    masking_advice: str = ""
    """What to tell a user whose account refuses a mask."""
    keeps_erased: str = "The database's log and its backups keep the old values until they expire."
    """Where the engine still has erased values, and for how long."""

    @property
    def has_sound_masks(self) -> bool:
        """Return whether a reader may be given a masked column."""
        return self.has_tags and not self.masks_results_only


_WITHOUT_MASKS = "To load them unmasked, set masking: false on the target."

# An index or a mask stands in the way of ALTER COLUMN, and foreign keys are declared but switched off.
_TSQL = Capabilities(
    work_prefix="#",
    nests_queries=False,
    has_tags=True,
    masks_results_only=True,
    grants_columns=True,
    enforces_keys=False,
    alters_types=False,
    stores_intervals=False,
    matches_patterns=False,
)

CAPABILITIES = {
    "duckdb": Capabilities(
        keeps_files=True,
        copies_on_comment=True,
        alters_key_types=False,
        keeps_erased="Copies of the database and of its folder keep the old values.",
    ),
    "postgres": Capabilities(
        moves_rows=True,
        grants_columns=True,
        binds_views=True,
        keeps_erased="PostgreSQL keeps the old values as dead tuples until VACUUM FULL, and in its WAL and backups.",
    ),
    "snowflake": Capabilities(
        pays_per_statement=True,
        ddl_commits=True,
        has_tags=True,
        enforces_keys=False,
        has_inline_comments=True,
        alters_types=False,
        stores_intervals=False,
        masking_advice=f"Masking needs Enterprise Edition. {_WITHOUT_MASKS}",
        keeps_erased="Snowflake keeps the old values in Time Travel, and then for 7 days in Fail-safe.",
    ),
    "sqlserver": _TSQL,
    "fabric": replace(_TSQL, extends=("sqlserver",), writes_side_by_side=False),
    # Its multi-statement transactions refuse masked tables, so none is used.
    "databricks": Capabilities(
        has_transactions=False,
        pays_per_statement=True,
        merges_rows=True,
        ddl_commits=True,
        has_tags=True,
        enforces_keys=False,
        has_inline_comments=True,
        alters_types=False,
        stores_intervals=False,
        masking_advice=_WITHOUT_MASKS,
        keeps_erased="Delta keeps the old values in earlier versions until REORG TABLE … APPLY (PURGE) and VACUUM.",
    ),
}
