"""Everything about TraP2 that can be chosen."""

from dataclasses import dataclass, fields
from typing import Literal, get_args, get_origin

from registry.errors import UserError, unknown


@dataclass(frozen=True)
class Settings:
    """TraP2's settings.

    Args:
        hops: How far from an explained node the graph is perturbed. None: as far as the model looks.
        pattern: What a probe does to the structure: `remove` edges, `add` edges, `both`, or remove `nodes`.
            `auto` removes edges to explain a node from its neighbourhood, and nodes otherwise.
        edge_rates: The share of edges that a probe removes or adds. Each rate gets its own probes and fit.
        node_rates: The same for nodes. A low rate finds fragile motifs, a high one finds redundant evidence.
        freeze_first_hop: Leave the edges of an explained node alone.
        features: Whether a probe masks features, or scales them by standard normal noise.
        feature_rate: The share of features that a probe masks.
        probes: How many probes perturb the structure.
        max_probes: A larger domain gets one probe per node, up to this many.
        feature_probes: How many further probes the `linear` surrogate spends on the subgraph's features.
        surrogate: `linear` fits logits to the nodes or edges present, in closed form.
            `logistic` fits probabilities to the features that reach a node, weighted by energy, as the paper does.
        penalty: The strength of the surrogate's sparsity penalty.
        opposing: What a node that speaks against the class scores, relative to one that speaks for it (`linear`).
        kernel_width: δ, the distance over which a probe's weight falls (`logistic`).
        epochs: Steps of Adam (`logistic`).
        learning_rate: Their size (`logistic`).
        subgraph_size: The most nodes in the explanation subgraph.
        memory_mb: About how much memory one call of the model may take.
    """

    hops: int | None = None
    pattern: Literal["auto", "remove", "add", "both", "nodes"] = "auto"
    edge_rates: tuple[float, ...] = (0.04,)
    node_rates: tuple[float, ...] = (0.06, 0.55)
    freeze_first_hop: bool = False
    features: Literal["mask", "scale"] = "mask"
    feature_rate: float = 0.2
    probes: int = 400
    max_probes: int = 1024
    feature_probes: int = 64
    surrogate: Literal["linear", "logistic"] = "linear"
    penalty: float = 0.5
    opposing: float = 0.2
    kernel_width: float = 25.0
    epochs: int = 300
    learning_rate: float = 0.01
    subgraph_size: int = 10
    memory_mb: float = 256.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is Literal and value not in get_args(field.type):
                raise unknown(f"TraP2 {field.name}", str(value), get_args(field.type))
        rules = {
            "hops must be at least 1": self.hops is None or self.hops >= 1,
            "edge_rates, node_rates and feature_rate must be above 0 and below 1": all(
                rates and all(0 < rate < 1 for rate in rates)
                for rates in (self.edge_rates, self.node_rates, [self.feature_rate])
            ),
            "probes must be at least 4 for each rate": (
                self.probes >= 4 * max(len(self.edge_rates), len(self.node_rates))
            ),
            "feature_probes must be at least 4": self.feature_probes >= 4,
            "opposing must be from 0 to 1": 0 <= self.opposing <= 1,
            **{
                f"{name} must be above 0": getattr(self, name) > 0
                for name in ("penalty", "kernel_width", "epochs", "learning_rate", "subgraph_size", "memory_mb")
            },
        }
        for rule, holds in rules.items():
            if not holds:
                raise UserError(f"TraP2's {rule}.")


PRESETS = {
    "default": Settings(),
    "paper": Settings(hops=3, pattern="remove", edge_rates=(0.5,), probes=1500, surrogate="logistic", penalty=1e-5),
}
