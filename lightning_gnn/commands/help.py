"""`--help` for the Lightning commands, with only the options that each can use."""

from lightning_gnn.commands import COMMANDS
from lightning_gnn.commands.inheritance import SPLIT
from lightning_gnn.commands.options import Group, describe, help_entry, help_page
from lightning_gnn.nn import PRUNERS
from registry import registered_pools

_USAGE = {"fit": "--config FILE", "predict": "--ckpt_path FILE --input PATH"}
_GRAPHS = ("dataset", *SPLIT, "planted")
_CHANGEABLE_DATA = {  # the checkpoint settles the rest
    "validate": (*_GRAPHS, "batch_size"),
    "test": (*_GRAPHS, "batch_size"),
    "predict": ("smiles_column", "batch_size"),
    "explain": (*_GRAPHS, "smiles_column"),
}


def job_help(command: str, groups: list[Group], trainer_keys: list[str]) -> str:
    config = help_entry("--config FILE", "A YAML file of these options, or a shipped config's name. May repeat.")
    if command == "fit":
        parts = ["\n".join(["Common options:", config, *_common_to_fit()]), *(group.help() for group in groups)]
        trainer = ", ".join(key.removeprefix("trainer.") for key in trainer_keys)
    else:
        files, data, *rest = (group for group in groups if not group.prefix.startswith("model"))
        changeable = [(key, option) for key, option in data.options.items() if option.name in _CHANGEABLE_DATA[command]]
        lines = [describe(f"--{key}", option, with_default=False) for key, option in changeable]
        parts = [f"{files.help()}\n{config}", *(group.help() for group in rest)]
        parts.append("\n".join(["Data (by default, as in the checkpoint):", *lines]))
        trainer = "accelerator, devices, precision, logger, and the others that `fit --help` lists"
    parts.append(f"Lightning's Trainer:\n{help_entry('--trainer.NAME VALUE', trainer)}")
    return help_page(f"{command} {_USAGE.get(command, '--ckpt_path FILE')} [options]", [COMMANDS[command], *parts])


def _common_to_fit() -> list[str]:
    return [
        help_entry("--data.dataset X", "A TU or ogbg-mol* name, `motifs`, or a path."),
        help_entry("--model.pool NAME", f"{', '.join(registered_pools())}. Add --help to see its options."),
        help_entry("--model.prune NAME", f"{', '.join(PRUNERS)}. Add --help to see its options."),
        help_entry("--trainer.max_epochs N, --trainer.devices N", "As in Lightning."),
        help_entry("--seed_everything N", "Seeds the weights and the order of batches, not the split."),
        help_entry("--print_config", "Show the resolved options and stop."),
    ]
