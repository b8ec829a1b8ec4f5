"""Reviews the ledger whenever work has come to rest."""

from collections.abc import Callable, Collection
from datetime import timedelta

from dwa_core.ledger.clock import now
from dwa_core.ledger.services import Services
from dwa_core.publish.discovery import Listing
from dwa_core.reports.status import Status, read_status
from dwa_core.runtime.alerts import send_alerts
from dwa_core.runtime.summary import Summary, summarise

_ALERT_RETRY = timedelta(minutes=15)


def review(
    services: Services,
    earlier: Summary | None,
    activity: str | None,
    running: Collection[str] = (),
    alert: Callable[[Services, Status], bool] = send_alerts,
) -> Summary:
    """Send the alerts that are owed, and note when the ledger next needs a look. `running` follow-ups need none."""
    due = []
    if services.project.settings.alerts:
        status = read_status(services, Listing([]), counts_new_files=False)
        due = [source.expected_by for source in status.sources if source.expected_by and not source.is_late]
        due += [] if alert(services, status) else [now() + _ALERT_RETRY]
    return summarise(services, earlier, activity, due, running)
