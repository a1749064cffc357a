"""`compare`: datasets × variants × splits, and a table of paired differences."""

from lightning_gnn.commands.compare.command import compare

__all__ = ["compare"]
