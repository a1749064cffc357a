"""From labels as the user wrote them to classes, or to several yes-or-no tasks."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import TypedDict
from unicodedata import normalize

import numpy as np

from registry.errors import UserError

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "?"}
POSITIVE = {1, "active", "true", "yes", "y", "positive", "pos", "+"}
NEGATIVE = {0, -1, "inactive", "false", "no", "n", "negative", "neg", "-"}
NEGATIONS = ("non", "non-", "non ", "non_", "not ", "not_", "in", "im", "un")

Meaning = float | str


class Targets(TypedDict):
    y: np.ndarray
    classes: list[str]
    tasks: list[str]


def unlabelled(count: int) -> Targets:
    return Targets(y=np.full(count, -1), classes=[], tasks=[])


def read_targets(columns: Mapping[str, Sequence[str]], source: object) -> Targets:
    """One column of labels gives classes; several give a task each."""
    if len(columns) > 1:
        y = np.stack([_task(cells, f"Column {name!r} of {source}") for name, cells in columns.items()], 1)
        return Targets(y=y, classes=[], tasks=list(columns))
    (cells,) = columns.values()
    meanings = _meanings(cells)
    spelling = {meaning: cell.strip() for cell, meaning in reversed(meanings.items())}  # the first one written
    _refuse_regression(spelling, len(cells), source)
    order = sorted(spelling, key=lambda meaning: (isinstance(meaning, str), meaning))
    if len(order) == 2 and _is_positive(*order):
        order.reverse()
    position = {meaning: k for k, meaning in enumerate(order)}
    codes = {cell: position[meaning] for cell, meaning in meanings.items()}
    y = np.array([codes.get(cell, -1) for cell in cells], dtype=np.int64)
    return Targets(y=y, classes=[spelling[meaning] for meaning in order], tasks=[])


def _meanings(cells: Sequence[str]) -> dict[str, Meaning]:
    """What each distinct label means: `1` and `1.0` are one class, and so are `Active` and `active`."""
    words = {cell: " ".join(normalize("NFKC", cell).casefold().split()).rstrip(".") for cell in dict.fromkeys(cells)}
    missing = MISSING if "+" in words.values() else MISSING | {"-"}
    meanings: dict[str, Meaning] = {}
    for cell, word in words.items():
        if word not in missing:
            try:
                meanings[cell] = float(word.replace(",", "."))
            except ValueError:
                meanings[cell] = word
    return meanings


def _is_positive(label: Meaning, other: Meaning) -> bool:
    """Whether a word is evidently the positive one of two. Numbers keep their order."""
    negations = {f"{prefix}{label}" for prefix in NEGATIONS}
    return isinstance(label, str) and (label in POSITIVE or other in NEGATIVE or other in negations)


def _refuse_regression(spelling: dict[Meaning, str], count: int, source: object) -> None:
    fractions = [cell for meaning, cell in spelling.items() if isinstance(meaning, float) and not meaning.is_integer()]
    if fractions:
        evidence = f"such as {fractions[0]}"
    elif len(spelling) > max(20, count / 2):
        evidence = f"{len(spelling)} different ones for {count} graphs"
    else:
        return
    raise UserError(
        f"The labels of {source} look like measurements, not classes ({evidence}). "
        "Regression is not supported: group the values into classes first."
    )


def _task(cells: Sequence[str], where: str) -> np.ndarray:
    """One task's labels as float32 [G]: 1, 0, or NaN where missing."""
    meanings = _meanings(cells)
    seen = set(meanings.values())
    if len(seen) == 2:
        positive = {one for one, other in permutations(seen) if one in POSITIVE or _is_positive(one, other)} - NEGATIVE
        evident = len(positive) == 1
    else:
        positive, evident = seen & POSITIVE, len(seen) < 2 and seen <= POSITIVE | NEGATIVE
    if not evident:
        shown = ", ".join(cell.strip() for cell in list(meanings)[:5])
        raise UserError(f"{where} holds {shown}. With several label columns, each must be yes or no, such as 1 and 0.")
    values = {cell: float(meaning in positive) for cell, meaning in meanings.items()}
    return np.array([values.get(cell, np.nan) for cell in cells], dtype=np.float32)
