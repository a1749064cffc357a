"""Writing and reading checkpoints, which hold tensors and plain values and nothing else."""

import inspect
import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_gnn.files import write_atomically
from lightning_gnn.training.migration import FORMAT, migrate
from registry.errors import UserError
from registry.table import REGISTRIES


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load a checkpoint of this package onto the CPU, in today's format, without running anything that it names."""
    try:
        checkpoint = torch.load(Path(path).expanduser(), map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError):
        raise UserError(f"There is no checkpoint file {path}.") from None
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, pickle.UnpicklingError):
        raise UserError(f"{path} is damaged, or is not a checkpoint of tensors and plain values.") from None
    if not isinstance(checkpoint, dict) or "lightning_gnn" not in checkpoint:
        raise UserError(f"{path} is not a lightning-gnn checkpoint.")
    if (found := checkpoint["lightning_gnn"]["format"]) > FORMAT:
        raise UserError(f"{path} has format {found}, and this version reads up to {FORMAT}. Upgrade lightning-gnn.")
    return migrate(checkpoint)


def overridden(stored: Any, given: Any) -> Any:
    """The `stored` options, updated by those `given`. A class that is given again keeps its stored options."""
    if isinstance(stored, dict) and inspect.isclass(given):
        return stored | {"name": given}
    if isinstance(stored, dict) and isinstance(given, Mapping) and "name" not in given:
        return stored | {name: overridden(stored.get(name), value) for name, value in given.items()}
    return given


def require_parts(checkpoint: dict[str, Any], with_dataset: bool = False) -> None:
    """A checkpoint names its parts, but only the user may import them."""
    for kind, name, origin in checkpoint["lightning_gnn"]["origins"]:
        if name not in REGISTRIES[kind] and (with_dataset or kind != "dataset"):
            advice = f"If you trust its code, pass --plugins '[{origin}]', or import it first in Python."
            in_python = "It was given in Python, so give it to load_from_checkpoint again, under the same argument."
            raise UserError(
                f"The checkpoint uses the {kind} {name!r}, which is not registered. {advice if origin else in_python}"
            )


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning stages a file in the system's temporary folder, and a move from there may be a slow, torn copy."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, content := io.BytesIO())  # torch would hide a full disk behind an error of its own
        write_atomically(Path(path), content.getvalue())
