"""Which graphs train, validate and test."""

from lightning_gnn.data.splits.split import FOLDS, KINDS, PARTS, Split, make_split

__all__ = ["FOLDS", "KINDS", "PARTS", "Split", "make_split"]
