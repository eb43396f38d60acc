"""Tables as delimited text, the way scripts and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from semodepth.errors import InputError
from semodepth.io.columns import default_names, header_score, quantities

MAX_ROWS = 500_000
_MAX_COLUMNS = 256
_MAX_TITLE_LINES = 100
_DELIMITERS = "\t;,| "
# A comment, which a spreadsheet's #DIV/0! is not, or a spreadsheet's last row.
_NOT_A_POINT = re.compile(r'\s*#(?!N/A|[A-Z/0]+[!?])|```|[\s;,|"]*(?i:(grand |sub)?totals?|sum|average|mean)\b')
_GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]  # line number and cells


class Heading(NamedTuple):
    """How to know the header of one kind of table."""

    score: Callable[[list[str]], int]  # how many of a row's cells are known names; 0 if it cannot be the header
    example: str


POINTS = Heading(header_score, "x, y, z or range, azimuth")


def parse_table(text: str, names: tuple[str, ...] = (), heading: Heading = POINTS) -> "Table":
    """Columns by the header's names. With no header, they are `names`, by default x, y, z and no more."""
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS:
        raise InputError(f"there are over {MAX_ROWS:,} lines. Split the file, or save a scan as PCD or NPY.")
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(_DELIMITERS + '"')]
    if not lines:
        return Table(list(names or "xyz"), [])
    start, delimiter, header = _layout([line for _, line in lines[:_MAX_TITLE_LINES]], heading)
    rows = [(number, _cells(line, delimiter)) for number, line in lines[start:] if not _NOT_A_POINT.match(line)]
    rows = [(number, cells) for number, cells in rows if any(cells) and cells != header]
    if header and rows and not any(character.isdigit() for cell in rows[0][1] for character in cell):
        units = [cell.strip("[]()") for cell in rows[0][1]]
        if len(units) == len(header) and not {"nan", "inf"} & {unit.lower() for unit in units}:
            header, rows = [f"{name} ({unit})" for name, unit in zip(header, units, strict=True)], rows[1:]
    width = len(_trimmed(header or (rows[0][1] if rows else list(names or "xyz"))))
    for number, cells in rows:
        if len(cells) < width or any(cells[len(header) or width :]):
            raise InputError(
                f"line {number} has {len(_trimmed(cells))} values where {width} are expected: "
                f"{delimiter.join(cells)[:60]!r}. Look for a cut-off line, a note, or an unquoted decimal comma."
            )
    commas = [(number, cell) for number, cells in rows for cell in cells if "," in cell and _is_number(cell)]
    if commas and delimiter != ";" and all(_GROUPED.fullmatch(cell) for _, cell in commas):
        raise InputError(
            f"line {commas[0][0]}: the comma in {commas[0][1]!r} may mark decimals or thousands. "
            "Write numbers with a decimal point and no thousands separators."
        )
    if not header and names and len(names) != width:
        raise InputError(f"there are {width} columns, but {len(names)} names for them: {', '.join(names)}.")
    return Table(_trimmed(header) or list(names or default_names(width)), rows)


class Table(Mapping[str, np.ndarray]):
    """A column becomes numbers only when asked for, since those that go unused may hold any text."""

    def __init__(self, names: list[str], rows: list[Row]) -> None:
        self._names, self._rows = names, rows
        self._decimal_marks: dict[str, str] = {}  # where each was first met

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(self._names))

    def __len__(self) -> int:
        return len(set(self._names))

    def cells(self, name: str) -> list[tuple[int, str]]:
        """A column as text, each cell with its line number."""
        if self._names.count(name) > 1:
            raise InputError(f"two columns are named {name!r}. Remove or rename one.")
        if name not in self._names:
            raise KeyError(name)
        index = self._names.index(name)
        return [(number, cells[index]) for number, cells in self._rows]

    def __getitem__(self, name: str) -> np.ndarray:
        cells, values = self.cells(name), []
        for number, cell in cells:
            try:
                values.append(_number(cell or "nan"))
            except ValueError:
                raise InputError(
                    f"line {number}, column {name!r}: {cell[:40]!r} is not a number. "
                    "Keep only plain numbers below the header, with no units or thousands separators."
                ) from None
            if (mark := "." if "." in cell else "," if "," in cell else "") and mark not in self._decimal_marks:
                self._decimal_marks[mark] = f"{cell!r} on line {number}"
        optional = quantities([name]) & {"rcs", "doppler", "speed", "doppler_comp"}
        if values and not optional and not any(cell for _, cell in cells):
            raise InputError(f"column {name!r} is empty. Fill it, or remove it.")
        if len(self._decimal_marks) > 1:
            raise InputError(
                f"the decimal mark is unclear: there are both {' and '.join(self._decimal_marks.values())}. "
                "Use one mark, and no thousands separators."
            )
        return np.array(values, np.float64)


def _layout(lines: list[str], heading: Heading) -> tuple[int, str, list[str]]:
    """The index of the first row of data, the delimiter, and the header if there is one."""
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            header = _cells(line.lstrip("#%/"), delimiter)
            if not _has_names(header):
                continue
            below = _cells(lines[index + 1], delimiter) if index + 1 < len(lines) else header
            # A title may mention x and y too, but its words do not line up with the next row.
            if (score := heading.score(header)) and (delimiter != " " or len(below) == len(header)):
                later = (_cells(other, d) for other in lines[index + 1 :] for d in _DELIMITERS[:-1])
                if not any(heading.score(cells) > score for cells in later if _has_names(cells)):
                    return index + 1, delimiter, header
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = _trimmed(_cells(line, delimiter))
            unnamed = cells[:1].count("")
            if len(cells) >= unnamed + 3 and cells[unnamed:] == [str(n) for n in range(len(cells) - unnamed)]:
                return index + 1, delimiter, ["index"] * unnamed + ["x", "y", "z"] + cells[unnamed + 3 :]  # pandas
            if len(cells) >= 3 and all(map(_is_number, cells)):
                above = _trimmed(_cells(lines[index - 1].lstrip("#%/"), delimiter)) if index else []
                if 2 * sum(map(_is_number, above)) > len(above):  # a faulty first row, not a header or title
                    return index - 1, delimiter, []
                return index, delimiter, above if len(above) == len(cells) else []
    raise InputError(f"there is no header with {heading.example}. Add one. The file starts {lines[0][:80]!r}.")


def _has_names(cells: list[str]) -> bool:
    return sum(cell[:1].isalpha() for cell in cells) > 1


def _cells(line: str, delimiter: str) -> list[str]:
    if len(line) > 32 * _MAX_COLUMNS or line.count(delimiter) > 8 * _MAX_COLUMNS:
        raise InputError(f"a line is {len(line):,} characters long. Write one row a line.")
    if '"' in line:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split(None if delimiter == " " else delimiter)
    return [cell.strip() for cell in cells]


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end of a row."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True
