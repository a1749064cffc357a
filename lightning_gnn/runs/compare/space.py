"""The settings that `candidates` allow: lists, grids and ranges."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from lightning_gnn.runs.layers import Flat, flatten
from registry.errors import UserError

if TYPE_CHECKING:
    import optuna

Point = list[Flat]  # one setting: a layer of options from each list of candidates


class Grid(BaseModel):
    model_config = ConfigDict(extra="forbid")
    values: list[Any] = Field(min_length=1)

    def examples(self) -> Sequence[Any]:
        return self.values

    def every_value(self) -> Sequence[Any] | None:
        return self.values

    def suggest(self, trial: "optuna.Trial", name: str) -> Any:
        return self.values[trial.suggest_categorical(name, range(len(self.values)))]


class Range(BaseModel):
    """Of whole numbers if both ends are integers."""

    model_config = ConfigDict(extra="forbid")
    min: int | FiniteFloat
    max: int | FiniteFloat
    log: bool = False

    def examples(self) -> Sequence[Any]:
        return self.min, self.max

    def every_value(self) -> Sequence[Any] | None:
        return range(self.min, self.max + 1) if isinstance(self.min, int) and isinstance(self.max, int) else None

    def suggest(self, trial: "optuna.Trial", name: str) -> Any:
        if isinstance(self.min, int) and isinstance(self.max, int):
            return trial.suggest_int(name, self.min, self.max, log=self.log)
        return trial.suggest_float(name, self.min, self.max, log=self.log)


Span = Grid | Range


def separate(options: Mapping[str, Any], prefix: str = "") -> tuple[dict[str, Any], dict[str, Span]]:
    """The plain options, nested as they were, and the grids and ranges by their dotted keys."""
    plain, spans = {}, {}
    for name, value in options.items():
        key = f"{prefix}{name}"
        if not isinstance(value, dict):
            plain[name] = value
        elif "name" not in value and ("values" in value or {"min", "max"} <= value.keys()):
            spans[key] = _read_span(key, value)
        elif key.startswith("trainer."):  # Lightning's class specifications stay whole
            plain[name] = value
        else:
            plain[name], inner = separate(value, f"{key}.")
            spans |= inner
    return plain, spans


def _read_span(key: str, content: dict[str, Any]) -> Span:
    try:
        span = Grid.model_validate(content) if "values" in content else Range.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"In the candidates of {key}, `{first['loc'][0]}`: {first['msg'].lower()}.") from None
    if isinstance(span, Range) and (span.min >= span.max or (span.log and span.min <= 0)):
        raise UserError(f"The range of {key} needs a `min` below its `max`, and with `log` above zero.")
    return span


@dataclass(frozen=True)
class Space:
    """Every combination of one entry from each list. An entry maps dotted keys to values, grids and ranges."""

    lists: list[list[Flat]]

    @classmethod
    def of(cls, *lists: list[dict[str, Any]]) -> "Space":
        return cls([[flatten(plain) | spans for plain, spans in map(separate, entries)] for entries in lists])

    def without(self, is_dropped: Callable[[str], bool]) -> "Space":
        lists = [[{k: v for k, v in entry.items() if not is_dropped(k)} for entry in each] for each in self.lists]
        return Space([list({repr(entry): entry for entry in entries}.values()) for entries in lists])

    def ranges(self) -> list[tuple[str, Range]]:
        entries = itertools.chain(*self.lists)
        return [(key, span) for entry in entries for key, span in entry.items() if isinstance(span, Range)]

    @property
    def size(self) -> float:
        """The number of points, which a range of real numbers makes infinite."""
        return math.prod(sum(map(_size, entries)) for entries in self.lists)

    def points(self) -> Iterator[Point]:
        """All of a finite space."""
        lists = [[layer for entry in entries for layer in _layers(entry)] for entries in self.lists]
        return map(list, itertools.product(*lists))

    def examples(self) -> Iterator[Point]:
        """Few enough points to check before anything trains, but with each grid's values and each range's ends."""
        for entries in itertools.product(*self.lists):
            firsts = [{key: span.examples()[0] for key, span in _spans(entry).items()} for entry in entries]
            point = list(map(_fill, entries, firsts))
            yield point
            for index, entry in enumerate(entries):
                for key, span in _spans(entry).items():
                    for value in span.examples()[1:]:
                        yield [*point[:index], _fill(entry, firsts[index] | {key: value}), *point[index + 1 :]]

    def suggest(self, trial: "optuna.Trial") -> Point:
        point = []
        for index, entries in enumerate(self.lists):
            entry = entries[trial.suggest_categorical(f"list {index}", range(len(entries)))]
            # Entries with the same range for an option share its name, so that what one learns serves the others.
            values = {key: span.suggest(trial, f"{key} {span}") for key, span in _spans(entry).items()}
            point.append(_fill(entry, values))
        return point


def _spans(entry: Flat) -> dict[str, Span]:
    return {key: value for key, value in entry.items() if isinstance(value, Span)}


def _fill(entry: Flat, values: Flat) -> Flat:
    return {key: value for key, value in entry.items() if key not in values} | flatten(values)


def _size(entry: Flat) -> float:
    values = [span.every_value() for span in _spans(entry).values()]
    return math.prod(math.inf if each is None else len(each) for each in values)


def _layers(entry: Flat) -> Iterator[Flat]:
    spans = _spans(entry)
    for values in itertools.product(*(span.every_value() or () for span in spans.values())):
        yield _fill(entry, dict(zip(spans, values, strict=True)))
