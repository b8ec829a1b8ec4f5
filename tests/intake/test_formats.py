"""Archives, Avro, XML and text of fixed width."""

import bz2
import gzip

import pyarrow as pa
import pytest

from dwa_core.intake import packing
from tests.intake.files import workbook
from tests.reading import as_avro, zipped

CSV, ROWS = b"id,v\n1,a\n2,b\n", [("1", "a"), ("2", "b")]
ZSTD = pa.compress(CSV, "zstd", asbytes=True)
FIXED = [{"fieldKey": "id", "width": 3}, {"fieldKey": "town", "width": 5}]
AMOUNT = {"fieldKey": "n", "dataType": "Integer", "width": 4}


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("csv.bz2", bz2.compress(CSV[:7]) + bz2.compress(CSV[7:]), {}),
        ("csv.zst", ZSTD, {}),
        ("csv.zip", zipped({"a/": "", "a/x.dat": CSV, "__MACOSX/a/._x.dat": "?"}), {}),
        ("ZIP", zipped({"x.xlsx": workbook(["id", "v"], *ROWS)}), {}),
        ("csv", gzip.compress(CSV), {"compression": "gzip"}),
        ("csv.gz", CSV, {"compression": "none"}),
    ],
    ids=range(6),
)
def test_a_compressed_file_gives_its_rows(intake, name, content, settings):
    assert intake.rows(content, "id", "v", name=name, format=settings) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("csv", gzip.compress(CSV), "really a gzip file. Set format.compression: gzip"),
        ("json", ZSTD, "format.compression: zstd"),
        ("csv.gz", CSV, "format.compression: none"),
        ("csv.gz", gzip.compress(gzip.compress(CSV)), "only once"),
        ("csv.zst", ZSTD[:-3], "not a whole zstd"),
        ("csv.bz2", bz2.compress(CSV)[:-3], "not a whole bz2"),
        ("csv.zip", zipped({"a.csv": CSV})[:-30], "not a whole zip"),
        ("csv.zip", zipped({"a.csv": CSV, "b.csv": CSV}), "archive of 2 files"),
        ("avro", as_avro({"id": "long", "v": "string"}, [{"id": 1, "v": "a"}])[:-5], "damaged"),
        ("jsonl", '{"id": 1, "v": 1, "x": 1, "x": 2}\n{"id": 1, "v": 1, "v": 2}', 'the key "v" twice'),
        ("xml", "<r><a><id>1</id><v>a</v></a>", "not valid XML"),
        ("xml", '<!DOCTYPE r [<!ENTITY e "x">]><r><a id="1" v="&e;"/></r>', "entities"),
        ("xml", '<r><head/><a id="1" v="a"/></r>', "recordsAt"),
    ],
    ids=range(13),
)
def test_a_damaged_or_misnamed_file_is_held_with_the_cause(intake, name, content, words):
    assert words in intake.rows(content, "id", "v", name=name)


def test_a_large_bomb_is_refused_as_soon_as_a_small_one(intake, monkeypatch):
    monkeypatch.setattr(packing, "_ALWAYS_UNPACKED", 2**20)
    bomb = gzip.compress(bytes(2**24)) * 500
    reason = intake.rows(bomb, "id", name="csv.gz")
    assert int(reason.split("more than ")[1].split()[0]) < 100 < packing.MAX_PACKING * len(bomb) / 2**20


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_the_body_of_a_captured_event_is_text_or_an_object(intake, codec):
    types = {"SequenceNumber": "long", "Body": ["null", "bytes"]}
    bodies = ['{"town":"Malmö","n":1.10}', "plain"]
    content = as_avro(types, [{"SequenceNumber": 1, "Body": each.encode()} for each in bodies], codec)
    assert intake.values(content, "Body", name="avro") == bodies
    assert intake.values(content, {"fieldKey": "n", "path": "Body"}, name="avro") == ["1.10", None]


@pytest.mark.parametrize(("kind", "logical", "number"), [("int", "date", -719164), ("long", "timestamp-millis", 2**62)])
def test_an_avro_date_out_of_range_rejects_only_its_row(intake, kind, logical, number):
    content = as_avro({"v": {"type": kind, "logicalType": logical}}, [{"v": 0}, {"v": number}])
    assert intake.values(content, "v:Timestamp", name="avro") == ["1970-01-01 00:00:00", None]
    assert "out of range" in intake.content.first_rejection


XML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<export xmlns="urn:x" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><head><n>3</n></head><orders>
  <order id="1"><price unit="NOK">5</price><town>Å &amp; <![CDATA[<B>]]></town><lines><line sku="x"/></lines></order>
  <order id="2"><price>6</price><town i:nil="true"/><lines><line sku="y"/><line><sku>z</sku></line></lines></order>
  <order id="3"><price/><lines/></order>
</orders></export>""".encode("latin-1")


@pytest.mark.parametrize("records_at", ["orders.order", "export.orders.order"])
def test_attributes_and_elements_are_fields_and_a_list_may_have_any_length(intake, records_at):
    sku = {"fieldKey": "sku", "path": "lines.line[]"}
    rows = intake.rows(XML, "id", "price:Integer", "town", sku, name="xml", recordsAt=records_at)
    assert rows == [("1", "5", "Å & <B>"), ("2", "6", None), ("3", None, None)]
    assert intake.query('SELECT dwa_row, "lines.line.sku" FROM {}', "lines", "line", "[]") == [
        (1, "x"),
        (2, "y"),
        (2, "z"),
    ]
    assert intake.query("SELECT COLUMNS('size') FROM {}") == [(1,), (2,), (0,)]


def test_an_element_with_attributes_has_its_text_under_its_own_name(intake):
    fields = [{"fieldKey": name, "path": "price"} for name in ("price", "unit")]
    assert intake.rows(XML, *fields, name="xml", recordsAt="orders.order") == [("5", "NOK"), ("6", None), (None, None)]


def test_a_value_in_xml_keeps_its_order_and_depends_on_no_other_record(intake):
    values = {
        'a <b k="1">x</b> &amp;<br/>c': 'a <b k="1">x</b> &amp;<br/>c',
        "<b>x</b><b>y</b>": '{"b":["x","y"]}',
        "<b>x</b>": '{"b":"x"}',
        "plain": "plain",
    }
    content = f"<a>{''.join(f'<r><v>{each}</v></r>' for each in values)}</a>"
    assert intake.values(content, "v", name="xml") == list(values.values())
    assert intake.values(content, {"fieldKey": "v", "path": "v"}, name="xml")[0] == next(iter(values))


def test_an_entity_of_an_external_dtd_is_never_dropped(intake):
    def read(record):
        return intake.values(f'<!DOCTYPE a SYSTEM "a.dtd"><a>{record}</a>', "v", name="xml")

    assert "entity &uuml;" in read('<r v="M&uuml;ller"/>')
    assert "entity &uuml;" in read("<r><v>M&uuml;ller</v></r>")
    assert read('<r v="&#252;&amp;x;"/><!-- &x; --><r><v><![CDATA[&x;]]></v></r>') == ["ü&x;", "&x;"]


def test_the_indentation_of_xml_is_no_part_of_a_number_or_a_date(intake):
    content = "<a><r><id>\n  1\n </id><on>\n\t2026-01-31\n</on><n>\n</n><v>\n a\n</v></r></a>"
    rows = intake.rows(content, "id:Integer", "on:Date", "n:Integer", "v", name="xml")
    assert rows == [("1", "2026-01-31", None, "\n a\n")]


def test_xml_with_no_records_is_empty_only_where_they_would_be(intake):
    assert intake.rows("<r><orders/></r>", "id", name="xml", recordsAt="orders.order") == []
    assert intake.rows("<r/>", "id", name="xml") == []
    assert "no elements at" in intake.rows(XML, "id", name="xml", recordsAt="orders.sale")
    assert "no elements at" in intake.rows(XML, "id", name="xml", recordsAt="sales.sale")


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("  1Oslo \r\n002Å    \r\n\x1a", {}),
        ("ID TOWN\n  1Oslo\n\n002Å\n", {}),
        ("HDR\n  1Oslo \n002Å    \nTRL 2\n", {"skipRows": 1, "skipLastRows": 1}),
        ("  1Oslo 002Å    TRAILER ".encode("cp037"), {"encoding": "cp037", "lineEnd": "", "skipLastRows": 1}),
    ],
)
def test_widths_split_a_line(intake, content, settings):
    assert intake.rows(content, *FIXED, name="dat", format=settings) == [("1", "Oslo"), ("002", "Å")]


def test_a_line_of_another_width_is_rejected(intake):
    assert intake.rows("  1Oslo   12\n  2Rome   1\n  3Paris  123\n  4Bonn", *FIXED, AMOUNT) == [
        ("1", "Oslo", "12"),
        None,
        None,
        ("4", "Bonn", None),
    ]
    assert intake.rows("  1Oslo \n  2Ro", *FIXED) == [("1", "Oslo"), None]
    assert "empty" in intake.rows("", *FIXED)
    assert "no multiple of 8" in intake.rows("  1Oslo   2Ro", *FIXED, format={"lineEnd": ""})
