"""A constructor as the schema of its options: their types, defaults and help, and values that fit in a config."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cache, cached_property
from typing import Any, get_type_hints

from docstring_parser import parse
from pydantic import InstanceOf, PydanticUserError, TypeAdapter, ValidationError

from registry.errors import UserError, unknown

Component = Callable[..., Any]
"""A class or a function."""


@dataclass(frozen=True, eq=False)
class Option:
    name: str
    annotation: Any
    default: Any
    help: str

    @cached_property
    def adapter(self) -> TypeAdapter:
        try:
            return TypeAdapter(self.annotation)
        except PydanticUserError:  # a type that no config can spell, such as a tensor
            return TypeAdapter(InstanceOf[object])

    @property
    def type_name(self) -> str:
        """`int`, `mean | max` and the like."""
        try:
            return _describe(self.adapter.json_schema())
        except PydanticUserError:
            return "value"


def options_of(component: Component, context: Collection[str] = ()) -> list[Option]:
    """The arguments that users set, with their help from the `Args:` section. The model sets those in `context`."""
    return [option for option in _arguments(component) if option.name not in context]


@cache
def _arguments(component: Component) -> list[Option]:
    function = component.__init__ if inspect.isclass(component) else component
    hints = get_type_hints(function, include_extras=True)
    bases = filter(is_dataclass, getattr(component, "__mro__", ())[:0:-1])  # whose fields it inherits
    docs = [*map(inspect.getdoc, bases), f"{inspect.getdoc(component)}\n\n{inspect.cleandoc(function.__doc__ or '')}"]
    entries = [entry for text in docs for entry in parse(text or "").params]
    helps = {entry.arg_name: " ".join((entry.description or "").split()) for entry in entries}
    options = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name != "self" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            default = parameter.default
            implied = Any if default is None or default is parameter.empty else type(default)
            options.append(Option(name, hints.get(name, implied), default, helps.get(name, "")))
    return options


def validate(
    label: str, component: Component, given: Mapping[str, Any], context: Collection[str] = ()
) -> dict[str, Any]:
    """Every option of `component`, with its given or default value, in the option's own type."""
    options = {option.name: option for option in options_of(component, context)}
    for name in given.keys() - options.keys():
        raise unknown(f"option of {label}", name, options)
    values = {}
    for name, option in options.items():
        value = given.get(name, option.default)
        if value is inspect.Parameter.empty:
            raise UserError(f"The option {name!r} of {label} has no default, so it needs a value.")
        try:
            values[name] = option.adapter.validate_python(value)
        except ValidationError as error:
            reason = "; or ".join(dict.fromkeys(detail["msg"].lower() for detail in error.errors()))
            raise UserError(f"The option {name!r} of {label} cannot be {value!r}: {reason}.") from None
    return values


def plain(component: Component, values: Mapping[str, Any]) -> dict[str, Any]:
    """Validated values as JSON has them: no tuple, enum or path reaches a checkpoint."""
    return {
        option.name: option.adapter.dump_python(values[option.name], mode="json", fallback=repr)
        for option in options_of(component)
        if option.name in values
    }


def _describe(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " | ".join(dict.fromkeys(map(_describe, schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return " | ".join(map(str, schema.get("enum") or [schema["const"]]))
    if "items" in schema:
        return f"list[{_describe(schema['items'])}]"
    names = {"integer": "int", "number": "float", "boolean": "bool", "string": "str", "null": "None", "array": "list"}
    return names.get(schema.get("type", ""), "value")
