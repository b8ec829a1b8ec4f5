"""Finds formulas that have never been worked out, which fastexcel gives as empty cells or as zeros."""

import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from dwa_core.intake.records import UnreadableError

_PIECE_BYTES = 2**22
_HAS_FORMULA = re.compile(rb"[<:]f[\s>/]")
# A cell's attributes, its formula, and the result that is saved after that. A parser would take ten times as long.
_FORMULA = re.compile(
    rb"<(?:\w+:)?c\b([^<>]*+)>\s*+<(?:\w+:)?f\b[^<>]*+>(?:(?<=/>)|[^<]*+<[^<>]*+>)\s*+(<(?:\w+:)?(?:v|is)\b[^<>]*+>([^<]*+))?"
)


def check_formulas(path: Path, sheet: str, columns: Collection[int], rows: range) -> None:
    """Hold a workbook if a formula in these columns and rows, counted from 0, has no saved result."""
    zero, has_result = None, False
    with ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book = fromstring(archive.read("xl/workbook.xml"))
        (link,) = (
            value
            for element in book.iterfind(".//{*}sheet")
            for name, value in element.items()
            if element.get("name") == sheet and name.endswith("}id")
        )
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(relation.attrib["Target"] for relation in links if relation.get("Id") == link)
        for attributes, saved, result in _formulas(archive, posixpath.join("/xl", target).lstrip("/")):
            has_result |= result not in (b"", b"0")
            is_text = saved and re.search(rb"""\bt=["'](str|inlineStr)""", attributes)
            if is_text or (result and (result != b"0" or zero)):
                continue
            place = re.search(r"""\br=["']([A-Z]+)(\d+)""", attributes.decode())
            if not place or (_column_number(place[1]) - 1 in columns and int(place[2]) - 1 in rows):
                cell = f"cell {place[1]}{place[2]}" if place else "a cell"
                if not result:
                    raise _unsaved(cell)
                zero = cell
    # Some libraries save 0 for every formula, and ask the spreadsheet to work them out when it opens the file.
    is_deferred = any(element.get("fullCalcOnLoad") in ("1", "true") for element in book.iterfind("{*}calcPr"))
    if zero and is_deferred and not has_result:
        raise _unsaved(zero)


def _formulas(archive: ZipFile, name: str) -> Iterator[tuple[bytes, bytes, bytes]]:
    with archive.open(name) as part:
        rest = b""
        while piece := part.read(_PIECE_BYTES):
            rows, _, rest = (rest + piece).rpartition(b"row>")
            if _HAS_FORMULA.search(rows):
                yield from _FORMULA.findall(rows)


def _unsaved(cell: str) -> UnreadableError:
    return UnreadableError(f"{cell} has a formula with no saved result. Open the file in a spreadsheet, and save it.")


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
