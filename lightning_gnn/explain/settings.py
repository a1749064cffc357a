"""Everything about TraP2 that can be chosen."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from registry.errors import UserError

Rate = Annotated[float, Field(gt=0, lt=1)]
Rates = Annotated[tuple[Rate, ...], Field(min_length=1)]


@dataclass(frozen=True)
class Settings:
    """TraP2's settings.

    Args:
        hops: How many hops around an explained node are perturbed. By default, the model's whole receptive field.
        pattern: What a probe, which is a perturbed copy of the graph, does to the structure: `remove` edges, `add`
            edges, `both`, or remove `nodes`.
            `auto` removes edges to explain a node from its neighbourhood, and nodes otherwise.
        edge_rates: The fraction of edges that a probe removes or adds. Each rate gets its own probes and fit.
        node_rates: The fraction of nodes that a probe removes. A low rate finds motifs that need all their nodes, and
            a high one finds redundant evidence.
        freeze_first_hop: Never perturb the edges of an explained node.
        features: Whether a probe masks features, or scales them by standard normal noise.
        feature_rate: The fraction of features that a probe masks.
        probes: How many probes perturb the structure.
        max_probes: A graph with more nodes than `probes` gets one probe per node, up to this many.
        feature_probes: How many further probes the `linear` surrogate spends on the subgraph's features.
        surrogate: `linear` fits logits to the nodes or edges present, in closed form.
            `logistic` fits probabilities to the features that reach a node, weighted by energy, as the paper does.
        penalty: The strength of the surrogate's sparsity penalty.
        opposing: The score of evidence against the class, relative to equal evidence for it (`linear`).
        kernel_width: δ, the distance over which a probe's weight falls (`logistic`).
        epochs: How many steps of Adam fit the surrogate (`logistic`).
        learning_rate: The learning rate of those steps (`logistic`).
        subgraph_size: The most nodes in the explanation subgraph.
        memory_mb: About how much memory one call of the model may take.
        seconds: The time budget of one explanation. A graph too large for it is probed in groups of nodes.
            None sets no limit.
        node_microseconds: The model's assumed time per node, from which the probes within `seconds` are planned.
    """

    hops: PositiveInt | None = None
    pattern: Literal["auto", "remove", "add", "both", "nodes"] = "auto"
    edge_rates: Rates = (0.04,)
    node_rates: Rates = (0.06, 0.55)
    freeze_first_hop: bool = False
    features: Literal["mask", "scale"] = "mask"
    feature_rate: Rate = 0.2
    probes: PositiveInt = 400
    max_probes: PositiveInt = 1024
    feature_probes: Annotated[int, Field(ge=4)] = 64
    surrogate: Literal["linear", "logistic"] = "linear"
    penalty: PositiveFloat = 0.5
    opposing: Annotated[float, Field(ge=0, le=1)] = 0.2
    kernel_width: PositiveFloat = 25.0
    epochs: PositiveInt = 300
    learning_rate: PositiveFloat = 0.01
    subgraph_size: PositiveInt = 10
    memory_mb: PositiveFloat = 256.0
    seconds: PositiveFloat | None = 50.0
    node_microseconds: PositiveFloat = 25.0

    def __post_init__(self) -> None:
        if self.probes < 4 * max(len(self.edge_rates), len(self.node_rates)):
            raise UserError("TraP2's probes must be at least 4 for each rate.")


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        hops=3, pattern="remove", edge_rates=(0.5,), probes=1500, surrogate="logistic", penalty=1e-5, seconds=None
    ),
}
