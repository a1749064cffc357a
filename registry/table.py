"""The one mechanism by which pools, convolutions, pruners, datasets, losses and metrics are named and built."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass
from pkgutil import resolve_name
from typing import Any, TypeVar

from registry.errors import UserError, unknown
from registry.options import Component, Option, options_of, plain, validate
from registry.plugins import load_installed, origin

Spec = Any
"""A name, `{"name": NAME, OPTION: VALUE, ...}`, a class, an instance, or a `Choice`."""

Registered = TypeVar("Registered", bound=Component)


@dataclass(frozen=True)
class Choice:
    """A part with its options, ready to be built."""

    name: str
    component: Component
    options: dict[str, Any]
    instance: Any = None
    kind: str = ""
    origin: str | None = None  # what `--plugins` takes to register it; None for a part that has no registered name

    @property
    def label(self) -> str:
        """The name under which its results are logged."""
        return self.name if self.origin else self.component.__name__

    def spec(self) -> dict[str, Any]:
        """The name and options as plain values, for configs and checkpoints."""
        return {"name": self.name, **plain(self.component, self.options)}

    def takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.component).parameters

    def build(self, **context: Any) -> Any:
        """A new part, which gets as much of `context` as its constructor names; or the instance that was given."""
        if self.instance is not None:
            return self.instance
        # Whatever hides its arguments in **kwargs still needs its width.
        taken = {name: value for name, value in context.items() if self.takes(name) or name in _WIDTHS}
        return self.component(**taken, **self.options)


_WIDTHS = ("channels", "inputs", "outputs")


@dataclass
class Registry:
    """The parts of one kind, by name."""

    kind: str
    plural: str  # an installed package names its modules in the entry-point group `lightning_gnn.PLURAL`
    base: str | None  # the class that each part derives from, by name, since it may be slow to import
    context: tuple[str, ...] = ()  # the constructor arguments that the model sets, and users do not
    parts: dict[str, Component] = field(default_factory=dict)
    unnamed: dict[str, Component] = field(default_factory=dict)  # classes that were given in Python

    def register(self, name: str) -> Callable[[Registered], Registered]:
        """The decorator that makes a class, or a dataset's function, available under `name`."""
        if not isinstance(name, str):
            raise UserError(f'Registering a {self.kind} needs a name, as in @register_pool("my_pool").')

        def register(component: Registered) -> Registered:
            self._require_contract(name, component)
            if name in self.parts:
                taken_by = origin(self.parts[name])
                raise UserError(f"The {self.kind} name {name!r} is taken by {taken_by}. Choose another name.")
            self.parts[name] = component
            return component

        return register

    def all(self) -> dict[str, Any]:
        """Every part by name: built in, installed through an entry point, or loaded as a plugin."""
        load_installed(f"lightning_gnn.{self.plural}")
        return dict(sorted(self.parts.items()))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self.all() or name in self.unnamed)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise unknown(self.kind, str(name), self.parts, f"A {self.kind} of your own needs --plugins '[FILE.py]'.")
        return (self.unnamed | self.parts)[name]

    def options(self, name: str) -> list[Option]:
        return options_of(self[name], self.context)

    def choose(self, spec: Spec) -> Choice:
        """`spec`, checked and completed with every default."""
        if isinstance(spec, Choice):
            return spec
        if not (isinstance(spec, str | Mapping) or inspect.isclass(spec)):
            return self._choose_instance(spec)
        given = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
        if "name" not in given:
            raise UserError(f"The {self.kind}'s options {given} need a `name` beside them.")
        name = given.pop("name")
        name = self._name_of(name) if inspect.isclass(name) else name
        return self._choice(name, self[name], validate(f"the {self.kind} {name!r}", self[name], given, self.context))

    def _choice(self, name: str, component: Component, options: dict[str, Any], instance: Any = None) -> Choice:
        return Choice(name, component, options, instance, self.kind, origin(component) if name in self.parts else None)

    def _choose_instance(self, instance: Any) -> Choice:
        """Only a dataclass shows the options that it was made with. Any other instance cannot be made again."""
        name = self._name_of(type(instance))
        options = self.options(name)
        if options and not (is_dataclass(instance) and all(hasattr(instance, option.name) for option in options)):
            return self._choice(f"{name} instance", type(instance), {}, instance)
        return self._choice(name, type(instance), {o.name: getattr(instance, o.name) for o in options}, instance)

    def _name_of(self, component: type) -> str:
        for name, registered in self.all().items():
            if registered is component:
                return name
        name = f"{component.__module__}.{component.__qualname__}"
        self._require_contract(name, component)
        self.unnamed[name] = component
        return name

    def _require_contract(self, name: str, component: Component) -> None:
        if self.base and not (inspect.isclass(component) and issubclass(component, resolve_name(self.base))):
            raise UserError(f"The {self.kind} {name!r} must be a subclass of {self.base.replace(':', '.')}.")
        arguments = inspect.signature(component).parameters
        for width in _WIDTHS:
            if width in self.context and not {width, "kwargs"} & arguments.keys():
                raise UserError(f"The constructor of the {self.kind} {name!r} must take `{width}`.")


POOLS = Registry("pool", "pools", "registry:Pool", ("channels", "level", "edge_features"))
CONVS = Registry("convolution", "convs", "torch.nn:Module", ("inputs", "outputs", "edge_features"))
PRUNERS = Registry("pruner", "pruners", "registry:Pruner")
DATASETS = Registry("dataset", "datasets", None)
LOSSES = Registry("loss", "losses", "torch.nn:Module", ("weight", "label_smoothing"))
METRICS = Registry("metric", "metrics", "torchmetrics:Metric", ("num_classes",))
REGISTRIES = {registry.kind: registry for registry in (POOLS, CONVS, PRUNERS, DATASETS, LOSSES, METRICS)}

register_pool, register_conv, register_pruner = POOLS.register, CONVS.register, PRUNERS.register
register_dataset, register_loss, register_metric = DATASETS.register, LOSSES.register, METRICS.register


def build_pool(spec: Spec, channels: int, level: int = 0, edge_features: int = 0) -> Any:
    return POOLS.choose(spec).build(channels=channels, level=level, edge_features=edge_features)
