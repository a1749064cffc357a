"""Named components with typed options, as plain values that fit in a config or a checkpoint."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

from docstring_parser import parse
from pydantic import TypeAdapter, ValidationError

from registry.errors import UserError, unknown
from registry.pool import Pool

Spec = str | Mapping[str, Any]
"""A name, or `{"name": NAME, OPTION: VALUE, ...}`."""


@dataclass(frozen=True)
class Option:
    name: str
    annotation: Any
    default: Any
    help: str

    @property
    def type_name(self) -> str:
        """`int`, `mean | max` and the like."""
        return _describe(TypeAdapter(self.annotation).json_schema())


def options_of(component: type) -> list[Option]:
    """The constructor arguments that users set, with their help from the class's `Args:` section."""
    constructor: Callable[..., None] = component.__init__  # type: ignore[misc]
    set_by_model = ("channels", "level") if issubclass(component, Pool) else ()
    hints = get_type_hints(constructor, include_extras=True)
    docs = f"{inspect.getdoc(component)}\n\n{inspect.cleandoc(constructor.__doc__ or '')}"
    helps = {entry.arg_name: entry.description or "" for entry in parse(docs).params}
    return [
        Option(name, hints.get(name, type(parameter.default)), parameter.default, " ".join(helps.get(name, "").split()))
        for name, parameter in list(inspect.signature(constructor).parameters.items())[1:]
        if name not in set_by_model and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def split_spec(spec: Spec) -> tuple[str, dict[str, Any]]:
    """A component's name and the options given for it."""
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    if "name" not in options:
        raise UserError(f"The options {options} need a `name` beside them.")
    return options.pop("name"), options


def validate(label: str, component: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of `component`, with its given or default value, in the option's own type."""
    options = {option.name: option for option in options_of(component)}
    for name in given.keys() - options.keys():
        raise unknown(f"option of {label}", name, options)
    values = {}
    for name, option in options.items():
        value = given.get(name, option.default)
        if value is inspect.Parameter.empty:
            raise UserError(f"The option {name!r} of {label} has no default, so it needs a value.")
        try:
            values[name] = TypeAdapter(option.annotation).validate_python(value)
        except ValidationError as error:
            reason = "; or ".join(detail["msg"].lower() for detail in error.errors())
            raise UserError(f"The option {name!r} of {label} cannot be {value!r}: {reason}.") from None
    return values


def plain(component: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Validated values as JSON has them: no tuple, enum or path reaches a checkpoint."""
    return {
        option.name: TypeAdapter(option.annotation).dump_python(values[option.name], mode="json")
        for option in options_of(component)
    }


def _describe(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " | ".join(map(_describe, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " | ".join(map(str, schema.get("enum") or [schema["const"]]))
    if "items" in schema:
        return f"list[{_describe(schema['items'])}]"
    names = {"integer": "int", "number": "float", "boolean": "bool", "string": "str", "null": "None", "array": "list"}
    return names.get(schema.get("type", ""), "value")
