"""Lists the columns that DWA adds to tables, all of which start with `dwa_`.

Deployed definitions store these names, types and comments, so a change here is a change of the warehouse's format.
The technical columns of marts, such as `RowStartDate`, are the user's to configure: see `configurations.py`.
"""

from collections.abc import Iterable

from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.types import BOOLEAN, INTEGER, TIMESTAMP, VARCHAR

PREFIX = "dwa_"

PATH = Column("dwa_path", VARCHAR, "The file that the row came from.")
DELIVERY_TIME = Column("dwa_delivery_time", TIMESTAMP, "The time of the file's delivery (UTC).")
CONTENT_ID = Column("dwa_content_id", INTEGER, "The file's content, as in dwa.files.")
ROW = Column("dwa_row", INTEGER, "The record's number in that file.")
VALID_FROM = Column("dwa_valid_from", TIMESTAMP, "When this version became true (UTC).")
VALID_TO = Column("dwa_valid_to", TIMESTAMP, "When it ceased to be true (UTC); NULL while it is.")
ROW_SOURCE = Column("dwa_record_source", VARCHAR, "The source that the row came from.")
LOADED_AT = Column("dwa_loaded_at", TIMESTAMP, "When the row was written (UTC).")
RUN_ID = Column("dwa_run_id", INTEGER, "The load that wrote the row, as in dwa.runs.")
INFERRED = Column("dwa_is_inferred", BOOLEAN, "A live row refers to this key, but no source holds it.")

ORIGIN = (CONTENT_ID, ROW)
"""These find the record in Published that a row came from."""
OF_PUBLISHED = (PATH, DELIVERY_TIME, *ORIGIN)
"""A source's view has these besides its fields."""
VALIDITY = (VALID_FROM, VALID_TO)
"""Histories and satellites have these."""
VERSION = (VALID_FROM, *ORIGIN, LOADED_AT, RUN_ID)
"""A current version, and so a row of core, has these besides its values."""
AUDIT = (ROW_SOURCE, LOADED_AT, RUN_ID)
"""Hubs, links and satellites have these."""

HUB_KEY, PARENT_KEY, PARTNER_KEY = "dwa_key", "dwa_parent_key", "dwa_partner_key"
"""The hash keys of hubs and links. Their type depends on the engine, and on `surrogateKeys`."""
REJECTED_FIELDS = "dwa_rejected_fields"
"""In a source's stored rows, this column lists the fields whose values got the record rejected."""

CHANGE_LOG = (Column("dwa_stamp", INTEGER), Column("dwa_since", TIMESTAMP))
"""A log of changed keys says with these which load changed a key, and from what time on."""
MEMBER_KEY, MEMBER_START = Column("dwa_key", INTEGER), Column("dwa_start", TIMESTAMP)
MEMBER_TIMES = (Column("dwa_from", TIMESTAMP), Column("dwa_to", TIMESTAMP), MEMBER_START)
"""A dimension's table of members has the key and these times of each version."""


def position_name(depth: int) -> str:
    """Return the name of the column that has an element's position in its list. The outermost list has depth 1."""
    return f"dwa_position_{depth}"


def names_of(columns: Iterable[Column]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)
