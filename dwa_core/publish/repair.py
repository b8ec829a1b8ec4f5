"""Finds and mends rows that are missing from Published."""

from dwa_core.generate.tables import Tables
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.published import Published
from dwa_core.publish.settlement import claim_source
from dwa_core.publish.stored_rows import folders_of, incomplete_files
from dwa_core.warehouse.interfaces import FolderChanges


def files_that_lack_rows(ledger: Ledger, tables: Tables, published: Published) -> list[File]:
    """List a source's accepted files that lack rows in Published."""
    files = ledger.read(File, source=published.source.name, status="accepted")
    return incomplete_files(ledger, tables.of_source(published), [file for file in files if not file.is_discarded])


def read_missing_again(services: Services, ledger: Ledger, published: Published) -> None:
    """Take the stamp off each file that lacks rows, so that it is read again if it is in storage."""
    claim, source = claim_source(services, ledger, published.source), published.source.name
    ids = [
        file.content_id
        for file in files_that_lack_rows(ledger, Tables(services.project, ledger.dialect), published)
        if not file.sealed_at
    ]
    statements = [ledger.update(File, {"contract": None}, source=source, content_id=ids)] if ids else []
    ledger.commit(statements, claim, folders=FolderChanges(folders_of(published)))
