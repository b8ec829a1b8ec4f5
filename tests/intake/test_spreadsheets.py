"""Cells and JSON values that have a type of their own, beside those that were typed in as text."""

import io
import json
from datetime import date, datetime
from datetime import time as clock
from decimal import Decimal

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from tests.intake.files import publish, workbook

HOURS = "[h]:mm"


def formatted(names, *rows, epoch=CALENDAR_WINDOWS_1900):
    """Each cell as its value and its number format."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch
    book.active.append(names)
    for number, row in enumerate(rows, 2):
        for column, (value, number_format) in enumerate(row, 1):
            book.active.cell(number, column, value).number_format = number_format
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_a_duration_is_its_hours_and_an_early_date_stays_a_date(site, epoch):
    durations = {
        (1.5, HOURS): "36:00:00",
        (0.5, "h:mm"): "12:00:00",
        (1, HOURS): "24:00:00",
        (-0.25, HOURS): "-06:00:00",
        (60 + 61.5 / 86400, "[mm]:ss"): "1440:01:01.500",
        ("sick", "@"): "sick",
    }
    others = [(date(1904, 1, 2), "yyyy-mm-dd"), (0.25, "h:mm")]
    content = formatted(["worked", "since", "start"], *([each, *others] for each in durations), epoch=epoch)
    assert publish(site, content, "worked", "since:Date", "start:Time", name="xlsx") == [
        (text, date(1904, 1, 2), clock(6)) for text in durations.values()
    ]


def test_a_duration_is_no_timestamp(site):
    content = formatted(["since", "worked"], [(datetime(1900, 1, 1, 12), "yyyy-mm-dd hh:mm"), (1.5, HOURS)])
    reason = publish(site, content, "since:Timestamp", "worked:Timestamp", name="xlsx")
    assert reason.startswith('row 1, field worked: "36:00:00" is not a Timestamp')
    assert site.table("dwa.rejected_rows", "field") == [("worked",)]


@pytest.mark.parametrize("name", ["xlsx", "json"])
@pytest.mark.parametrize(
    ("data_type", "settings", "cells", "values"),
    [
        ("Decimal(9,3)", {}, ["20.000", "1.234", "7,25"], [20000, 1234, Decimal("7.25")]),
        ("Decimal(9,3)", {"decimal": ","}, ["1.234", 1.234], [1234, Decimal("1.234")]),
        ("Integer", {}, ["1.000", 7], [7]),
    ],
)
def test_a_number_that_is_text_is_read_as_in_csv(site, name, data_type, settings, cells, values):
    rows = [[cell] for cell in cells]
    content = workbook(["v"], *rows) if name == "xlsx" else json.dumps([{"v": cell} for cell in cells])
    found = publish(site, content, f"v:{data_type}", name=name, format=settings, maxRejectedRows=1)
    assert found == [(each,) for each in values]
