"""Random rows in a random format, some with damage: each file loads exactly, or says that it does not."""

import bz2
import gzip
import json
import os
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from xml.sax.saxutils import escape

import pyarrow as pa
import pytest

from dwa_core.intake import splitting
from tests.intake.files import workbook
from tests.reading import as_avro, as_parquet, zipped

SEEDS = 15 * int(os.environ.get("DWA_TEST_SEEDS", "10"))
NAMES = ["id", "note", "amount", "day", "at"]
TYPES = ["Integer", "Varchar", "Decimal(12,3)", "Date", "Timestamp"]
PIECES = [*"ab ,;|\t\"\\'~#<&Å😀", "\n", "\r\n", '""', "||", "NULL", "1.10", "id"]
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".zip": lambda data: zipped({"t": data}),
}


def random_rows(chance):
    return [
        [
            number,
            "".join(["x", *chance.choices(PIECES, k=chance.randint(0, 6)), "x"][chance.random() < 0.3 :]),
            Decimal(chance.randint(-(10**7), 10**7)).scaleb(-3) if chance.random() < 0.9 else None,
            date(2026, 1, 1) + timedelta(chance.randint(0, 400)),
            datetime(2026, 1, 1, 1) + timedelta(chance.randint(0, 400), chance.randint(0, 80000)),
        ]
        for number in range(1, chance.randint(3, 12))
    ]


def texts(row):
    return tuple(None if each is None else str(each) for each in row)


def delimited(chance, rows):
    """Also gives the text's lines, so that whole ones can be damaged."""
    gap, end = chance.choice([",", ";", "\t", "|", "||", "~|~"]), chance.choice(["\n", "\r\n", "\r", "#$\n"])
    has_escape, has_header, mark = chance.random() < 0.3, chance.random() < 0.8, chance.choice(".,")
    settings = {"header": has_header, "decimal": mark, "encoding": chance.choice(["utf-8", "utf-8", "utf-16"])}
    settings |= {"delimiter": gap} if len(gap) > 1 or not has_header else {}
    settings |= ({"lineEnd": end} if "#" in end else {}) | ({"escape": "\\"} if has_escape else {})

    def cell(value):
        text = "" if value is None else str(value).replace(".", mark) if isinstance(value, Decimal) else str(value)
        if not set(text) & set(f'{gap}{end}"\r\n') and chance.random() < 0.8:
            return text
        return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"') if has_escape else text.replace('"', '""'))

    lines, expected = [gap.join(map(cell, row)) for row in rows], list(map(texts, rows))
    if chance.random() < 0.3:
        place = chance.randrange(len(rows))
        lines[place] = gap.join(map(cell, chance.choice([rows[place][:-1], [*rows[place], "x"], rows[place][:1]])))
        # With no header, nothing tells which of two rows is the ragged one.
        expected[place], settings["header"] = None, (has_header := has_header or len(rows) < 3)
    header = [gap.join(NAMES)] * has_header
    for other in chance.choices(["", "  ", gap * 4, *header], k=chance.randint(0, 2)):
        lines.insert(chance.randint(0, len(lines)), other)
    if chance.random() < 0.2:
        lines, settings["skipLastRows"] = [*lines, f"Total{gap}{len(rows)}"], 1
    text = end.join([*["Report"] * (has_header and chance.random() < 0.2), *header, *lines]) + chance.choice(["", end])
    return "csv", text.encode(settings["encoding"]), settings, expected


def fixed(chance, rows):
    for row in rows:
        row[1] = "x" + " ".join(row[1].split())
    lines = ["".join((each or "").rjust(30) for each in texts(row)) for row in rows]
    return "dat", "\n".join(lines).encode(), {"decimal": "."}, list(map(texts, rows))


def as_json(chance, rows):
    def value(each):
        return str(each) if isinstance(each, int | Decimal) else json.dumps(each, default=str)

    records = [
        "{" + ", ".join(f'"{n}": {value(each)}' for n, each in zip(NAMES, row, strict=True)) + "}" for row in rows
    ]
    return "json", f"[{','.join(records)}]".encode(), {}, list(map(texts, rows))


def xml(chance, rows):
    records = (
        "".join(
            f"<{n}>{escape(each or '', {chr(13): '&#13;'})}</{n}>" for n, each in zip(NAMES, texts(row), strict=True)
        )
        for row in rows
    )
    content = f"<rows>{''.join(f'<row>{each}</row>' for each in records)}</rows>"
    return "xml", content.encode(), {"decimal": "."}, list(map(texts, rows))


def avro(chance, rows):
    amount = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 3}
    day, at = {"type": "int", "logicalType": "date"}, {"type": "long", "logicalType": "local-timestamp-micros"}
    types = dict(zip(NAMES, ["long", "string", ["null", amount], day, at], strict=True))
    content = as_avro(types, [dict(zip(NAMES, row, strict=True)) for row in rows], chance.choice(["null", "deflate"]))
    return "avro", content, {}, list(map(texts, rows))


def parquet(chance, rows):
    columns = dict(zip(NAMES, map(list, zip(*rows, strict=True)), strict=True))
    kind = chance.choice([pa.decimal128(12, 3), pa.decimal256(60, 30), pa.float64()])
    amounts = [each if each is None or kind != pa.float64() else float(each) for each in columns["amount"]]
    return "parquet", as_parquet(columns | {"amount": pa.array(amounts, kind)}), {}, list(map(texts, rows))


def excel(chance, rows):
    for row in rows:
        row[1] = "x" + row[1].replace("\r", "")
    return "xlsx", workbook(NAMES, *rows), {}, list(map(texts, rows))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_file_loads_exactly_or_is_held(intake, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(splitting, "_PIECE_CHARACTERS", chance.choice([1, 7, 50, 2**16]))
    write = chance.choice([*[delimited] * 8, fixed, as_json, xml, avro, parquet, excel])
    name, content, settings, expected = write(chance, random_rows(chance))
    packing = chance.choice([*PACKERS, "", "", ""])
    content = PACKERS[packing](content)
    # Plain text that is cut or altered may still be a sound file, of other rows.
    is_cut = chance.random() < 0.25 and (packing or write not in (delimited, fixed))
    if is_cut:
        content = content[: -chance.randint(1, 15)]
    width = {"width": 30} if write is fixed else {}
    fields = [{"fieldKey": key, "dataType": kind, **width} for key, kind in zip(NAMES, TYPES, strict=True)]
    found = intake.rows(content, *fields, name=name + packing, format=settings)
    assert isinstance(found, str) if is_cut else found == expected
