"""The model as TraP2 sees it: probes go in, logits come out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from lightning_gnn.explain.graph import Graph, Probes
from registry.errors import UserError

BYTES_PER_CHANNEL = 32  # of each node and edge: about eight float32 activations are alive at once


@dataclass(frozen=True)
class BlackBox:
    """One prediction of a model, as a function of the probes of `graph`."""

    predict: Callable[[Graph], Tensor]  # logits [graphs or nodes, C]
    graph: Graph
    row: int  # the explained row of the logits
    node_level: bool
    capacity: int  # nodes plus edges in one call
    batched: bool = False  # whether probes may share a call
    depth: int | None = None  # the hops from which messages get to the explained node, where that is known

    @classmethod
    def of(
        cls,
        model: torch.nn.Module,
        graph: Graph,
        device: torch.device,
        row: int,
        node_level: bool,
        to_logits: Callable[[Tensor], Tensor],
        memory_mb: float,
    ) -> Self:
        """Run one probe at a time on the whole input, which is slow but right for any model."""
        if node_level and not 0 <= row < graph.num_nodes:
            raise UserError(f"Cannot explain node {row}: the graph's are 0 to {graph.num_nodes - 1}.")
        if any(getattr(module, "cached", False) is True for module in model.modules()):
            raise UserError("A layer with cached=True ignores the edges that TraP2 gives it. Build it without.")

        def predict(probe: Graph) -> Tensor:
            tensors = {name: value.to(device) for name, value in (probe.per_node | probe.per_edge).items()}
            output = model(probe.x.to(device), probe.edge_index.to(device), **tensors, **probe.constants)
            rows = probe.num_nodes if node_level else int(probe.per_node.get("batch", torch.zeros(1)).max()) + 1
            if not isinstance(output, Tensor) or not (rows == 1 or output.shape[:1] == (rows,)):
                raise UserError(f"The model must return a tensor with one row per {'node' if node_level else 'graph'}.")
            if rows == 1 and output.dim() > 1 and len(output) > 1:
                raise UserError(f"The model returned {len(output)} rows for one graph. Give index to explain a node.")
            return to_logits(output.reshape(rows, -1).cpu().float())

        channels = max(1, graph.x.size(1), *(size for parameter in model.parameters() for size in parameter.shape))
        return cls(predict, graph, row, node_level, int(memory_mb * 2**20 / (BYTES_PER_CHANNEL * channels)))

    def trim(self, probes: Probes) -> Probes:
        """Cut each probe down to the nodes and edges whose messages still get to the explained node."""
        if self.depth is None:
            return probes
        reached = probes.reach(self.row, self.depth)
        inward = reached[-2].index_select(1, probes.graph.edge_index[1])
        return replace(probes, nodes=reached[-1], edges=probes.edges & inward)

    def __call__(self, probes: Probes) -> Tensor:
        """[m, C] The logits of each probe."""
        if not self.batched:
            return torch.stack([self._run_in_place(probes[i : i + 1]) for i in range(len(probes))])
        probes = self.trim(probes)
        largest = int((probes.nodes.count_nonzero(1) + probes.edges.count_nonzero(1)).max())
        step = max(1, self.capacity // largest)
        return torch.cat([self._run_together(probes[i : i + step]) for i in range(0, len(probes), step)])

    def _run_together(self, probes: Probes) -> Tensor:
        union, position = probes.union()
        logits = self.predict(union)
        return logits[position[:, self.row]] if self.node_level else logits

    def _run_in_place(self, probe: Probes) -> Tensor:
        """Blank the removed nodes instead of deleting them: such a model may know a node by its position."""
        graph, _ = replace(probe, nodes=torch.ones_like(probe.nodes), edges=probe.live_edges()).union()
        graph.x[~probe.nodes[0]] = 0
        return self.predict(graph)[self.row]


@contextmanager
def untouched(model: torch.nn.Module, device: torch.device, seed: int) -> Iterator[None]:
    """Run `model` in evaluation mode and seeded, then restore the mode of each module and the global generators."""
    modes = {module: module.training for module in model.modules()}
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        model.eval()
        try:
            yield
        finally:
            for module, training in modes.items():
                module.training = training
