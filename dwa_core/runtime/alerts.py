"""Tells webhooks of each change of state: the difference between what is wrong, and what they have been told."""

import shlex
from collections.abc import Iterator
from datetime import timedelta
from hashlib import sha256
from html import escape

from dwa_core.errors import DwaError
from dwa_core.followups.webhooks import post_json
from dwa_core.frozen import frozen
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Announced
from dwa_core.ledger.services import Services, Undelivered
from dwa_core.ledger.shown import shown
from dwa_core.project.spec.settings import Alert
from dwa_core.reports.status import Status

_TIMEOUT = timedelta(seconds=10)
RECOVERED = "recovered"


@frozen
class Notification:
    """A notification tells a webhook of one change of state."""

    event: str
    subject: str
    state: str
    cause: str = ""
    command: tuple[str, ...] = ()


def send_alerts(services: Services, status: Status) -> bool:
    """Send the alerts that are owed, and return False if some could not be sent.

    Each is recorded after it is sent, so a crash may repeat one but loses none.
    """
    if not (alerts := services.project.settings.alerts):
        return True
    wrong = {(notification.event, notification.subject): notification for notification in _what_is_wrong(status)}
    with services.locks.hold(["alerts"]), services.ledger() as ledger:
        return all([_tell(services, ledger, alert, wrong) for alert in alerts])  # noqa: C419


def _tell(services: Services, ledger: Ledger, alert: Alert, wrong: dict[tuple[str, str], Notification]) -> bool:
    webhook = sha256(alert.webhook.encode()).hexdigest()[:16]
    told = {
        (announced.event, announced.subject): announced.state for announced in ledger.read(Announced, webhook=webhook)
    }
    changes = [notification for key, notification in wrong.items() if told.get(key) != notification.state]
    changes += [Notification(*key, RECOVERED) for key in told if key not in wrong]
    for notification in (change for change in changes if change.event in alert.events):
        try:
            announce(alert, shown(services.project, notification), services.project.environment)
        except DwaError as error:
            services.observer.report(Undelivered(str(error)))
            return False
        kept = (
            []
            if notification.state == RECOVERED
            else [Announced(webhook, notification.event, notification.subject, notification.state)]
        )
        forget = ledger.delete(Announced, webhook=webhook, event=notification.event, subject=notification.subject)
        ledger.commit([forget, *ledger.insert(kept)])
    return True


def announce(alert: Alert, notification: Notification, environment: str | None) -> None:
    if (
        notification.event in alert.events
        and (status := post_json(alert.webhook, _body(alert, notification, environment), _TIMEOUT)[0]) >= 300
    ):
        raise DwaError(f"the webhook answered {status}")


def _what_is_wrong(status: Status) -> Iterator[Notification]:
    for problem in status.problems:
        subject = f"{problem.subject} (for the group {problem.group})" if problem.group else problem.subject
        yield Notification(problem.kind, subject, problem.kind, problem.reason, problem.command)
    for source in status.sources:
        if source.is_late:
            cause = f"a file was expected by {source.expected_by:%Y-%m-%d %H:%M} UTC. Deliver it."
            yield Notification("late", f"source {source.name}", "late", cause, ("run",))
    for followup in status.followups:
        if followup.kind == "check" and followup.outcome not in (None, "passed"):
            yield Notification(
                "finding",
                f"check {followup.name}",
                followup.outcome or "",
                followup.detail or "",
                ("check", followup.name),
            )


def _body(alert: Alert, notification: Notification, environment: str | None) -> dict[str, object]:
    options = ("--env", environment) if environment else ()
    command = shlex.join(["dwa", *notification.command, *options]) if notification.command else None
    title = f"DWA{f' {environment}' if environment else ''}: {notification.subject}: {notification.state}"
    lines = list(filter(None, [title, notification.cause, command]))
    if alert.format == "slack":
        return {"text": escape("\n".join(lines), quote=False), "mrkdwn": False}
    if alert.format == "teams":
        # Unlike a TextBlock, a TextRun takes no Markdown.
        runs = [{"type": "TextRun", "text": line, "weight": "Bolder" if line is title else "Default"} for line in lines]
        blocks = [{"type": "RichTextBlock", "inlines": [run]} for run in runs]
        card = {"type": "AdaptiveCard", "version": "1.4", "body": blocks}
        return {
            "type": "message",
            "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
        }
    names = ("event", "subject", "state", "cause", "command", "environment")
    return dict(
        zip(
            names,
            (
                notification.event,
                notification.subject,
                notification.state,
                notification.cause or None,
                command,
                environment,
            ),
            strict=True,
        )
    )
