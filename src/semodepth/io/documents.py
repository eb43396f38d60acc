"""The text of a calibration file as nested keys and numbers, whichever tool wrote it."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from itertools import cycle, repeat
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from semodepth.errors import InputError

_MAX_DEPTH = 20
_MAX_NUMBERS = 64
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
# The base loader leaves every value a string and ignores tags, so 1e-05 and !!opencv-matrix need no special care.
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


def plain_key(name: str) -> str:
    """A key without case or punctuation: cameraMatrix and camera_matrix are one."""
    return re.sub(r"[\W_]", "", name).lower()


class Document:
    """A mapping whose keys are looked up by `plain_key`."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.entries = entries
        self._names = {plain_key(name): name for name in entries}

    def find(self, *names: str) -> str | None:
        """The document's spelling of the first of these keys that it has."""
        return next((self._names[key] for key in map(plain_key, names) if key in self._names), None)

    def text(self, *names: str) -> str:
        value = self.entries.get(self.find(*names) or "", "")
        return value.strip(' \n"').lower() if isinstance(value, str) else ""

    def flag(self, name: str) -> bool | None:
        """True or false, or None where the key is absent."""
        if self.find(name) and self.text(name) not in _FLAGS:
            raise InputError(f"{self.find(name)} must be true or false.")
        return _FLAGS.get(self.text(name))

    def holds_a_number(self, name: str) -> bool:
        """Whether a value is a number or matrix that is not all zero."""
        try:
            values = self.numbers(name)
        except InputError:
            return isinstance(self.entries[name], dict)
        return values is not None and bool(values.any())

    def section(self, name: str) -> "Document":
        value = self.entries.get(self.find(name) or "")
        return Document(value if isinstance(value, dict) else {})

    def numbers(self, *names: str, counts: tuple[int, ...] = ()) -> np.ndarray | None:
        """A number, list, nested list or {rows, cols, data} matrix, flat. Its length must be one of `counts`."""
        if (name := self.find(*names)) is None:
            return None
        value = self.entries[name]
        if isinstance(value, dict):
            matrix = Document(value)
            shape = matrix.text("rows"), matrix.text("cols")
            if not counts and all(side.isdecimal() and len(side) < 4 for side in shape):
                counts = (int(shape[0]) * int(shape[1]),)
            value = value.get(matrix.find("data"), value)
        rows = value[:_MAX_NUMBERS] if isinstance(value, list) else [value]
        cells = [cell for row in rows for cell in (row[:_MAX_NUMBERS] if isinstance(row, list) else [row])]
        if not all(isinstance(cell, str | int | float) for cell in cells):
            raise InputError(f"{name} must be a list of numbers, a list of rows, or {{rows, cols, data}}.")
        # Only a value that stands alone may be several numbers, as in KITTI's text and OpenCV's XML.
        words = value.split() if isinstance(value, str) else cells
        values = np.array([_number(name, word) for word in words])
        if counts and len(values) not in counts:
            raise InputError(
                f"{name} has {len(values)} numbers, but needs {' or '.join(map(str, counts))}. "
                "Look for a missing value or a decimal comma."
            )
        return values


def parse_document(text: str) -> Document:
    """YAML, JSON, KITTI's `key: numbers` lines, or OpenCV's XML."""
    entries = _parse_xml(text) if text.lstrip().startswith("<") else _parse_yaml(text)
    if not isinstance(entries, dict):
        raise InputError("this is not a calibration: it has no `key: value` lines.")
    return Document(entries)


def _number(name: str, word: str | float) -> float:
    try:
        if abs(number := float(word)) < 1e12:
            return number
    except ValueError:
        pass
    raise InputError(f"{name} holds {str(word)[:40]!r}, which is not a usable number. Write it as in -12.5 or 1e-05.")


def _parse_yaml(text: str) -> object:
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    text = re.sub(r"(?m)^%YAML.*", "", text)  # OpenCV's directive is not valid YAML
    text = re.sub(r"(?m)^(\w+) +(?=-?\d)", r"\1: ", text)  # KITTI's tracking files leave out colons
    if text.lstrip().startswith(("{", "//", "/*")):  # OpenCV writes comments into JSON
        text = _STRING_OR_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    try:
        _check_structure(text)
        # `ros2 topic echo` puts --- after each message. The first message counts, and so do keys added after the last.
        parts = [part for part in yaml.load_all(text, _LOADER) if isinstance(part, dict)]
        return dict(ChainMap(*parts)) if parts else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        tabbed = "\t" in "".join(text.split("\n")[line : line + 1])
        advice = "YAML forbids tabs here: use spaces." if tabbed else "Check its indentation, colons and brackets."
        raise InputError(f"line {line + 1} is not valid YAML ({error.problem}). {advice}") from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError("this holds characters that YAML forbids. Save it as plain UTF-8 text.") from None


def _check_structure(text: str) -> None:
    """Refuse nesting that would overflow the loader's stack, and a repeated key, whose first value it would drop."""
    levels: list[tuple[Iterator[bool], set[str]]] = [(repeat(False), set())]  # is the next node a key; keys so far
    for event in yaml.parse(text, _LOADER):
        is_key, keys = levels[-1]
        if isinstance(event, yaml.NodeEvent) and next(is_key) and isinstance(event, yaml.ScalarEvent):
            if (key := plain_key(event.value) if len(event.value) > 3 else event.value) in keys:
                raise InputError(f"the key {event.value!r} stands twice. Keep one of them.")
            keys.add(key)
        if isinstance(event, yaml.CollectionStartEvent):
            levels.append((cycle([isinstance(event, yaml.MappingStartEvent), False]), set()))
        elif isinstance(event, yaml.CollectionEndEvent):
            levels.pop()
        if len(levels) > _MAX_DEPTH:
            raise InputError(f"this is nested over {_MAX_DEPTH} levels deep, so it is not a calibration.")


def _parse_xml(text: str) -> dict[str, str]:
    try:
        if "<!" in text.replace("<!--", ""):
            raise ElementTree.ParseError("it declares a document type")
        return {node.tag: node.findtext("data") or node.text or "" for node in ElementTree.fromstring(text.strip())}
    except ElementTree.ParseError as error:
        raise InputError(f"this is not OpenCV's XML ({error}). Save it again with cv2.FileStorage.") from None
