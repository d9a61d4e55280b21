"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

MISSING = frozenset({"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>"})

_SPREADSHEET_ERRORS = frozenset({"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"})
_PLAIN = str.maketrans(
    {"．": ".", "−": "-", "–": "-", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " ", "D": "e", "d": "e"}
)
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{mark}]\d*)?(?<=[\d{mark}])(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_AS_FLOAT = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


@lru_cache(4096)  # the rows from which a layout is judged are read several times
def readings(cell: str) -> Mapping[str, float]:
    """The cell's value under each decimal mark that makes sense of it. Both do for 12, and for 1,234."""
    text = cell.translate(_PLAIN)
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return {".": math.inf, ",": math.inf}
    values = {}
    for mark, form in _FORMS.items():
        if form.fullmatch(text) and any(map(str.isdigit, text.lower().partition("e")[0])):
            values[mark] = float(text.translate(_AS_FLOAT[mark]))
    return values


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING or cell in _SPREADSHEET_ERRORS


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell allows no doubt about."""
    return {mark for cell in cells if len(values := readings(cell)) == 1 for mark in values}
