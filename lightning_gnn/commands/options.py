"""The options of a command: the typed constructors that they come from, their values, and their help."""

import textwrap
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from lightning_gnn.commands.arguments import Flat, parse
from registry.options import Option, options_of, plain, validate


@dataclass(frozen=True)
class Group:
    """The arguments of `component`, as options under `prefix`."""

    title: str
    prefix: str
    component: type
    hidden: Collection[str] = ()
    with_defaults: bool = True  # whether options that are not given appear in the resolved config

    @property
    def options(self) -> dict[str, Option]:
        shown = [option for option in options_of(self.component) if option.name not in self.hidden]
        return {f"{self.prefix}.{option.name}".removeprefix("."): option for option in shown}

    def resolve(self, given: Flat) -> Flat:
        options = self.options
        values = {option.name: _read(given[key], option) for key, option in options.items() if key in given}
        resolved = plain(
            self.component, validate(f"--{self.prefix}" if self.prefix else "this command", self.component, values)
        )
        return {key: resolved[option.name] for key, option in options.items() if self.with_defaults or key in given}

    def help(self) -> str:
        lines = [describe(f"--{key}", option) for key, option in self.options.items()]
        return "\n".join([f"{self.title}:", *lines]) if lines else ""


def describe(flag: str, option: Option, with_default: bool = True) -> str:
    default = list(option.default) if isinstance(option.default, tuple) else option.default
    return help_entry(f"{flag} ({option.type_name}{f'; default: {default}' * with_default})", option.help)


def help_entry(heading: str, text: str) -> str:
    return "\n".join([f"  {heading}", *textwrap.wrap(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)])


def help_page(usage: str, parts: Iterable[str]) -> str:
    return "\n\n".join([f"usage: lightning-gnn {usage}", *filter(None, parts)])


def _read(value: Any, option: Option) -> Any:
    """Typed text is YAML, except that a text option keeps `007` or `yes` as it is."""
    parsed = parse(value)
    takes_text = "str" in option.type_name.split(" | ")
    return str(value) if takes_text and not isinstance(parsed, list | None) else parsed
