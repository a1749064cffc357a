"""What every network returns."""

from dataclasses import dataclass, field

from torch import Tensor

from registry import Pooled


@dataclass(frozen=True)
class Output:
    logits: Tensor  # [B, outputs]
    losses: list[tuple[str, Tensor]] = field(default_factory=list)  # each [B]; a pool's names recur at each level
    kept: Tensor | None = None  # [N]: the input nodes that were not pruned, or None for all
    levels: list[Pooled] = field(default_factory=list)  # their `assignment` and `lift` lead back to the N input nodes
    members: Tensor | None = None  # [B, M, outputs]: those of an ensemble's members, whose first gives all the above
