"""Finding quantities and their units among the column names that people and drivers write."""

import re
from collections.abc import Iterable, Mapping
from math import pi
from typing import NamedTuple

from semodepth.errors import InputError

DEGREE = pi / 180


def _units(spellings: Mapping[str, float]) -> dict[str, float]:
    return {word: factor for words, factor in spellings.items() for word in words.split()}


def _metric(prefix: str) -> str:
    return " ".join(prefix + ending for ending in ("metre", "metres", "meter", "meters"))


# Factors to SI units, by spelling without case or punctuation.
LENGTH = _units(
    {
        f"m {_metric('')}": 1,
        f"mm {_metric('milli')}": 1e-3,
        f"cm {_metric('centi')}": 1e-2,
        f"dm {_metric('deci')}": 0.1,
        f"km {_metric('kilo')}": 1e3,
        "in inch inches": 0.0254,
        "ft foot feet": 0.3048,
        "yd yard yards": 0.9144,
    }
)
ANGLE = _units({"rad rads radian radians": 1, "deg degs degree degrees": DEGREE, "mrad": 1e-3, "cdeg": DEGREE / 100})
SPEED = _units(
    {
        "ms mps msec ms1 mpers meterspersecond metrespersecond": 1,
        "cms cmps": 1e-2,
        "mms mmps": 1e-3,
        "kmh kph kmph kmhr": 1 / 3.6,
        "mph": 0.44704,
        "fts ftps fps": 0.3048,
        "kn kt kts knots": 1852 / 3600,
    }
)
TIME = _units(
    {
        "s sec secs second seconds": 1,
        "ms msec millis milliseconds": 1e-3,
        "us usec micros microseconds": 1e-6,
        "ns nsec nanosec nanos nanoseconds": 1e-9,
    }
)
LEVEL = _units({"db dbsm dbm dbm2 dbsqm m2 sqm": 1})  # echo strength is used in whatever scale it has
PIXELS = _units({"px pix pixel pixels": 1})

_BRACKETED = re.compile(r"(.+?)\s*[(\[{](.*)[)\]}]")
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+|[^\W_]+")
_SYMBOL = re.compile(r"['\"%\N{PRIME}\N{DOUBLE PRIME}]")  # units, though not ones that are read
_UNDECODED = re.compile(r"[\ufffd\udc80-\udcff](?=\w)")  # such as a micro sign that was not saved as UTF-8
# Words that say nothing of the quantity, as in f_RangeRate or radar_relative_radial_velocity.
_FILLERS = {"f", "radar", "target", "detection", "point", "relative", "rel", "raw", "measured", "value", "sc"}


class Quantity(NamedTuple):
    names: str  # between commas, the most telling first; a name's words may come in any order
    units: Mapping[str, float] = {}


class Column(NamedTuple):
    name: str  # as the file spells it
    unit: str  # "" where the name states none
    units: Mapping[str, float]  # those of its quantity

    def factor(self, default: float = 1) -> float:
        """To SI units. A unit that is stated but unknown is refused."""
        if not self.unit or self.units is LEVEL or not self.units:
            return default
        if self.unit not in self.units:
            spellings = {factor: unit for unit, factor in reversed(list(self.units.items()))}
            raise InputError(
                f"column {self.name!r} states a unit that is not known for it. "
                f"Use one of {', '.join(reversed(spellings.values()))}."
            )
        return self.units[self.unit]


def words_of(name: str) -> list[str]:
    """In lower case, split at punctuation and capitals: Speed_Radial and speedRadial have the same."""
    spelled = (
        _UNDECODED.sub("q", name[:80])
        .replace("°", " deg")
        .replace("\N{MICRO SIGN}", "u")
        .replace("\N{GREEK SMALL LETTER MU}", "u")
    )
    return [word.lower() for word in _WORD.findall(spelled.replace("²", "2").replace("⁻¹", "1"))]


def find_columns(names: Iterable[str], wanted: Mapping[str, Quantity]) -> dict[str, Column]:
    """The column of each wanted quantity that these names hold."""
    readings: dict[str, list[tuple[str, str, bool]]] = {}  # by key: name, unit, and whether that was in brackets
    for name in names:
        bracketed = _BRACKETED.fullmatch(name.strip()[:80])
        words = words_of(bracketed[1] if bracketed else name)
        cuts = [len(words)] if bracketed else range(len(words), max(0, len(words) - 4), -1)
        for cut in cuts:
            unit = (words_of(bracketed[2]) or _SYMBOL.findall(bracketed[2])) if bracketed else words[cut:]
            unit = unit[1:] if unit[:1] == ["in"] and len(unit) > 1 else unit
            telling = [word for word in words[:cut] if word not in _FILLERS]
            for key in {"".join(words[:cut]), " ".join(sorted(telling))}:
                readings.setdefault(key, []).append((name, "".join(unit), bool(bracketed)))
    found: dict[str, Column] = {}
    for quantity, (known, units) in wanted.items():
        for words in map(str.split, known.split(",")):
            for name, stated, in_brackets in readings.get("".join(words), []) + readings.get(
                " ".join(sorted(words)), []
            ):
                if in_brackets or not stated or stated in units:
                    found.setdefault(quantity, Column(name, stated, units))
    return found
