"""`predict` beside chemprop, on few molecules and on many. Each command is a process of its own, with start-up.

    python -m benchmarks.predicting peer --chemprop PATH    100,000 SMILES: one network, the ensemble, and chemprop
    python -m benchmarks.predicting start --before PATH     ten molecules and `test`, beside another checkout
    python -m benchmarks.predicting million                 100,000 and 1,000,000 SMILES: time and memory

LIGHTNING_GNN_MIRROR is a folder that holds ogb/hiv.zip and molecules/Lipophilicity.csv. The models train on the second
for one epoch, since their speed does not depend on how well they fit. The SMILES are all different: each is a molecule
of those two sets with one more small group, spelt from a random atom on. Models and SMILES are kept in --folder.

Seconds are wall time, and need idle cores. CPU seconds and megabytes (the largest sum of resident sizes) cover all of a
command's processes.
"""

import argparse
import csv
import gzip
import os
import random
import statistics
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
from rdkit import Chem, rdBase

CLI = Path(__file__).parents[1].absolute() / "cli.py"
MIRROR = Path(os.environ.get("LIGHTNING_GNN_MIRROR", ".")).absolute()
TRAINING = MIRROR / "molecules/Lipophilicity.csv"
GROUPS = """
    C CC CCC CC(C) F Cl Br I O N CO CN CS CCO CCN OC NC OCC NCC FC(F)(F) N#C NC(=O) CC(=O) OC(=O) COC(=O) CC(=O)N CN(C)
    CS(=O)(=O) C=C C#C FC(F) FC(F)(F)O
"""  # each binds with its last atom


def measured(*words):
    """Seconds, CPU seconds and megabytes."""
    with tempfile.TemporaryFile() as log:
        environment = os.environ | {"LIGHTNING_GNN_CACHE": str(arguments.folder / "cache"), "WANDB_MODE": "offline"}
        start, before, peak = time.perf_counter(), os.times(), 0
        process = psutil.Popen(list(map(str, words)), cwd=arguments.folder, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
                process.wait(0.2)
        seconds, after = time.perf_counter() - start, os.times()
        log.seek(0)
        assert process.returncode == 0, log.read().decode()[-2000:]
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, cpu, peak / 2**20


def show(title, figures):
    print("{:44}{:8.1f} s{:8.1f} CPU s{:7.0f} MB".format(title, *figures), flush=True)
    return figures


def smiles(count):
    """A file of `count` molecules."""
    if not (path := arguments.folder / f"{count}.csv").exists():
        with zipfile.ZipFile(MIRROR / "ogb/hiv.zip") as archive:
            hiv = gzip.decompress(archive.read("hiv/mapping/mol.csv.gz")).decode()
        known = [row["smiles"] for text in (hiv, TRAINING.read_text()) for row in csv.DictReader(text.splitlines())]
        rng, found = random.Random(0), {}
        rng.shuffle(known)
        with rdBase.BlockLogs():
            for molecule in filter(None, map(Chem.MolFromSmiles, known)):
                sites = [a.GetIdx() for a in molecule.GetAtoms() if a.GetAtomicNum() == 6 and a.GetNumImplicitHs()]
                if sites and len(found) < count:
                    # A SMILES that starts at a carbon with a hydrogen takes a group in front.
                    spelt = Chem.MolToSmiles(molecule, rootedAtAtom=rng.choice(sites), canonical=False)
                    if not spelt.startswith("[") and Chem.MolFromSmiles(f"C{spelt}"):  # chemprop stops at a bad one
                        found |= dict.fromkeys(group + spelt for group in GROUPS.split())
                if len(found) >= count:
                    break
        chosen = rng.sample(list(found), count)
        path.write_text("\n".join(["smiles", *chosen, ""]))
    return path


def checkpoint(name, cli=CLI):
    """One network, or the default ensemble."""
    if not (path := arguments.folder / name / "best.ckpt").exists():
        data = ["--data.dataset", TRAINING, "--data.label_columns=exp", "--explain.graphs=0", "--trainer.logger=false"]
        members = f"--model.members={1 if name == 'network' else 'auto'}"
        measured(sys.executable, cli, "fit", *data, members, "--trainer.max_epochs=1", "--run_dir", name)
    return path


def predict(name, count, cli=CLI):
    model, source = checkpoint(name, cli), smiles(count)
    return measured(sys.executable, cli, "predict", "--ckpt_path", model, "--input", source, "--output=ours.csv")


def peer():
    if not (model := arguments.folder / "chemprop/model_0/best.pt").exists():
        few = arguments.folder / "few.csv"
        few.write_text("".join(TRAINING.read_text().splitlines(keepends=True)[:200]))
        columns = ["-s", "smiles", "--target-columns", "exp", "-t", "regression"]
        measured(arguments.chemprop, "train", "-i", few, *columns, "--epochs=1", "--warmup-epochs=0", "-o", "chemprop")
    ours = show("One network", predict("network", arguments.count))
    show("The default ensemble", predict("ensemble", arguments.count))
    for workers in arguments.chemprop_workers:
        words = ["-i", smiles(arguments.count), "--model-paths", model, "-o", "theirs.csv", "--num-workers", workers]
        theirs = show(f"chemprop, --num-workers {workers}", measured(arguments.chemprop, "predict", *words))
        print(f"It takes {theirs[0] / ours[0]:.2f} times as long as one network.")


def start():
    """The medians of interleaved runs. The other checkout trains the model, since this one reads its checkpoints.

    `test` finds its dataset in the cache, from the second run on.
    """
    other = arguments.before.absolute() / "cli.py"
    test = ["test", "--ckpt_path", checkpoint("earlier ensemble", other)]
    commands = {
        "predict, ten molecules": lambda cli: predict("earlier ensemble", 10, cli),
        "test": lambda cli: measured(sys.executable, cli, *test),
    }
    for title, command in commands.items():
        runs = zip(*((command(other), command(CLI)) for _ in range(arguments.repeats)), strict=True)
        before, now = ([statistics.median(column) for column in zip(*side, strict=True)] for side in runs)
        show(f"{title}, before", before)
        show(f"{title}, now", now)
        print(f"That is {now[0] / before[0]:.2f} of the time, and {now[1] / before[1]:.2f} of the CPU time.")


def million():
    counts = arguments.count, 10 * arguments.count
    few, many = (show(f"One network, {count:,} SMILES", predict("network", count)) for count in counts)
    print(f"That is {many[0] / few[0]:.2f} times the time, and {many[1] / few[1]:.2f} times the CPU time.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["peer", "start", "million"])
    parser.add_argument("--chemprop", default="chemprop", help="its program, which needs an environment of its own")
    parser.add_argument("--chemprop_workers", type=int, nargs="+", default=[0], help="its --num-workers; 0 by default")
    parser.add_argument("--before", type=Path, help="a checkout of an earlier version")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "lightning-gnn-predicting")
    arguments = parser.parse_args()
    arguments.folder = arguments.folder.absolute()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        {"peer": peer, "start": start, "million": million}[part]()
