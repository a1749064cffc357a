"""Which graphs shaped a model's weights, through every stage of its training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gnn.data import GraphDataModule
from registry.errors import UserError


@dataclass(frozen=True)
class Lineage:
    fingerprint: str  # of the dataset
    trained: Tensor  # bool [G]
    validated: Tensor  # bool [G]

    @classmethod
    def of(cls, data: GraphDataModule, earlier: "Lineage | None") -> "Lineage":
        count = 1 + max(int(part.max()) for part in (data.split.train, data.split.val, data.split.test))
        positions = np.arange(max(count, len(earlier.trained) if earlier else 0))
        trained, validated = (torch.from_numpy(np.isin(positions, part)) for part in (data.split.train, data.split.val))
        if earlier:
            trained[: len(earlier.trained)] |= earlier.trained
            validated[: len(earlier.validated)] |= earlier.validated
        return cls(data.fingerprint, trained, validated)

    def check(self, data: GraphDataModule) -> None:
        """Refuse data whose test score would flatter the model."""
        if data.fingerprint != self.fingerprint:
            raise UserError(
                "The data differs from the data that the checkpoint was trained on, so its test graphs cannot be shown "
                "to be unseen. Use `predict` to score other data."
            )
        test = data.split.test
        for verb, seen in (("was trained on", self.trained), ("was selected on", self.validated)):
            if leaked := int(np.isin(test, np.flatnonzero(seen.cpu())).sum()):
                raise UserError(
                    f"The checkpoint {verb} {leaked} of the {len(test)} test graphs of this split "
                    f"({data.split.description}). Use the checkpoint's own split."
                )

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))
