"""A compiled step against the eager one.

Most tests run the traced graph as it is, since making machine code of it takes a quarter of a minute each time.
"""

import random
from types import SimpleNamespace

import lightning
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import EarlyStopping
from torch.testing import assert_close

from lightning_gnn import GraphClassifier, GraphDataModule
from lightning_gnn.nn import graph_network, subtree_embedding
from lightning_gnn.nn.tracing import why_eager
from lightning_gnn.training import compiling
from registry import Pool, Pooled
from registry.cache import Cache
from registry.compiling import kernels
from tests.helpers import NO_LOGGER, ROOT, SMALL, cli, random_graph, weights

PAPER = yaml.safe_load((ROOT / "configs/paper.yaml").read_text())["model"]
TINY = PAPER | {"pool": "topk", "prune": "none", "backbone": PAPER["backbone"] | {"levels": 1, "channels": 8}}
MODELS = {
    "default": {"subtree_models": False},
    "paper": PAPER | {"reconstruction_weight": 0.5},
    "task_gradient": PAPER | {"prune": PAPER["prune"] | {"task_gradient": True}},
    **{pool: PAPER | {"pool": pool, "prune": "none"} for pool in ("mincut", "diffpool", "topk", "sag")},
}
ON_GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


@pytest.fixture(scope="module")
def graphs():
    from torch_geometric.data import Data

    torch.manual_seed(0)
    drawn = [random_graph(size, 3) for size in torch.randint(1, 30, (70,)).tolist()]
    edges = [adjacency.nonzero().T.contiguous() for _, adjacency in drawn]
    return [
        Data(x, e, x[e].sum(0), torch.tensor([i % 2])) for i, ((x, _), e) in enumerate(zip(drawn, edges, strict=True))
    ]


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """The graphs that reach `torch.compile`."""
    seen, compile_ = [], torch.compile
    monkeypatch.setattr(kernels, "_kernels", Cache())
    monkeypatch.setattr(
        torch, "compile", lambda function, **options: seen.append(options) or compile_(function, **options)
    )
    return seen


@pytest.fixture
def only_traced():
    with torch.compiler.set_stance("force_eager"):
        yield


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


class Steps(lightning.Callback):
    """Each step's loss and gradient, and whether it was compiled."""

    def __init__(self):
        self.losses, self.gradients, self.compiled, self.shards = [], [], [], 0

    def on_before_backward(self, trainer, model, loss):
        self.losses.append(loss.item())
        self.compiled.append("Differentiated" in str(loss.grad_fn.next_functions[0][0].next_functions))
        self.shards = trainer.train_dataloader.shards

    def on_before_optimizer_step(self, trainer, model, optimizer):
        self.gradients.append(torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None]))


def fit(graphs, options, compile, *callbacks, **trainer):
    lightning.seed_everything(0, verbose=False)
    model, steps = GraphClassifier(**options | {"optimizer": "sgd", "lr": 0.01}, compile=compile), Steps()
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = {"max_epochs": 1, "accelerator": "cpu", "devices": 1, "num_sanity_val_steps": 0} | quiet | trainer
    lightning.Trainer(callbacks=[steps, *callbacks], **trainer).fit(model, GraphDataModule(graphs, batch_size=16))
    return model, steps


def assert_trains_as_eager(graphs, options, *callbacks, **trainer):
    (eager, expected), (model, steps) = (fit(graphs, options, each, *callbacks, **trainer) for each in (False, True))
    assert not any(expected.compiled)
    assert steps.losses == pytest.approx(expected.losses, rel=1e-4)
    assert_close(steps.gradients, expected.gradients, rtol=1e-3, atol=1e-4)
    assert_close(dict(model.named_buffers()), dict(eager.named_buffers()), rtol=1e-3, atol=1e-4)
    for found, history in zip(model.history, eager.history, strict=True):
        assert found | {"seconds": 0} == pytest.approx(history | {"seconds": 0}, rel=1e-3, abs=1e-5)
    return steps


@pytest.fixture
def no_dropout(monkeypatch):
    monkeypatch.setattr(graph_network, "PRUNED_DROPOUT", 0.0)
    monkeypatch.setattr(subtree_embedding, "DROPOUT", 0.0)


@pytest.mark.parametrize("name", MODELS)
def test_the_step_is_one_graph_with_the_eager_losses_and_gradients(name, graphs, compiled, only_traced, no_dropout):
    assert all(assert_trains_as_eager(graphs, MODELS[name]).compiled)
    assert 1 <= len(compiled) <= 4
    assert all(options["fullgraph"] for options in compiled)


@pytest.mark.parametrize("device", ["cpu", ON_GPU])
def test_machine_code_on_two_threads_is_compiled_once_and_repeats_exactly(device, graphs, compiled, two_threads):
    steps = assert_trains_as_eager(graphs, TINY, accelerator=device)
    assert all(steps.compiled) and steps.shards == (2 if device == "cpu" else 1)
    count, (_, again) = len(compiled), fit(graphs, TINY, True, accelerator=device)
    assert len(compiled) == count and torch.get_num_threads() == 2
    assert_close(again.gradients, steps.gradients, **({"rtol": 0, "atol": 0} if device == "cpu" else {}))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", MODELS)
def test_cuda_graphs_give_the_eager_losses_and_gradients(name, graphs, no_dropout):
    assert all(assert_trains_as_eager(graphs, MODELS[name], accelerator="cuda", max_epochs=2).compiled)


def test_a_batch_norm_sees_the_whole_batch(graphs, only_traced, two_threads):
    steps = assert_trains_as_eager(graphs, TINY | {"prune": "mvp", "backbone": TINY["backbone"] | {"norm": "batch"}})
    assert all(steps.compiled) and steps.shards == 1


def test_dropout_compiles_and_stays_on_one_thread(graphs, only_traced, two_threads):
    _, steps = fit(graphs, TINY | {"backbone": TINY["backbone"] | {"dropout": 0.5}}, True)
    assert all(steps.compiled) and steps.shards == 1


def test_accumulating_clipping_and_batches_that_do_not_fit(graphs, only_traced, monkeypatch):
    monkeypatch.setattr("registry.batch.capacity._SHARES", [0.5])
    steps = assert_trains_as_eager(graphs, TINY, accumulate_grad_batches=2, gradient_clip_val=0.05, max_epochs=3)
    assert any(steps.compiled) and not all(steps.compiled)


class Gate(Pool):
    def __init__(self, channels: int):
        super().__init__()
        self.linear, self.temperature = torch.nn.Linear(channels, 1), 1.0

    def score(self, graphs):
        return self.linear(graphs.x) / self.temperature

    def forward(self, graphs):
        return Pooled(graphs.replace(x=graphs.x * self.score(graphs).sigmoid()))


class Counting(Gate):
    def score(self, graphs):
        self.calls = getattr(self, "calls", 0) + 1
        return super().score(graphs) * (1 + (self.calls > 20))


class Annealed(Gate):
    def score(self, graphs):
        return super().score(graphs) * (1 + self.progress)


class Mixing(Gate):
    def score(self, graphs):
        return super().score(graphs) - graphs.x.mean()


class Branching(Gate):
    def score(self, graphs):
        return super().score(graphs) * (1 if graphs.x.max() > 0 else 2)


class Shrinking(Gate):
    def score(self, graphs):
        return super().score(graphs) + 0 * graphs.x[graphs.x > 0].sum()


class Lucky(Gate):
    def score(self, graphs):
        return super().score(graphs) * (2 if random.random() < 1e-6 else 1)


class Hooked(Gate):
    def __init__(self, channels: int):
        super().__init__(channels)
        self.linear.register_forward_hook(lambda *_: None)


@pytest.mark.parametrize(
    ("pool", "reason"),
    [
        (Counting, "Counting.calls changes"),
        (Annealed, "Annealed follows the progress of training"),
        (Mixing, "padding changes its result"),
        (Branching, "Branching (test_compiling.py:"),
        (Shrinking, "decides a shape"),
        (Lucky, "random numbers outside torch"),
        (Hooked, "Linear has a hook"),
    ],
)
def test_what_a_trace_would_get_wrong_runs_eagerly_with_one_line(pool, reason, graphs, capsys, own_pools):
    assert not any(assert_trains_as_eager(graphs, TINY | {"pool": pool}).compiled)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Training without compiling") and reason in line


def test_a_change_from_outside_ends_compiling_at_once(graphs, only_traced, capsys, own_pools):
    class Cool(lightning.Callback):
        def on_train_batch_start(self, trainer, model, batch, index):
            model.network.first.pools[0].temperature = 1.0 if index < 2 else 0.1

    assert assert_trains_as_eager(graphs, TINY | {"pool": Gate}, Cool()).compiled == [True, True, False, False]
    assert "Gate.temperature changes" in capsys.readouterr().err


def test_without_a_compiler_it_runs_eagerly(graphs, capsys, monkeypatch):
    def failing(function, **options):
        raise RuntimeError("No working C++ compiler found\nand more")

    monkeypatch.setattr(torch, "compile", lambda function, **options: lambda *inputs: failing(function))
    assert not any(assert_trains_as_eager(graphs, TINY).compiled)
    assert capsys.readouterr().err.endswith("since torch.compile failed: No working C++ compiler found.\n")


def test_a_resumed_run_ends_as_the_whole_one_does(dataset, only_traced, monkeypatch, compiled):
    monkeypatch.setattr(compiling, "repays", lambda trainer, repeats: trainer.current_epoch >= 1)
    options = [*SMALL, NO_LOGGER, "--data.dataset", dataset, "--model.schedule=constant", "--model.average=0"]
    cli("fit", *options, "--trainer.max_epochs=3", "--run_dir=whole")
    cli("fit", *options, "--run_dir=parts")
    cli("fit", "--ckpt_path=parts/last.ckpt", "--trainer.max_epochs=3", NO_LOGGER)
    assert compiled
    assert_close(weights("parts/last.ckpt"), weights("whole/last.ckpt"), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("steps", "epochs", "patience", "repeats", "first"),
    [
        (100, 30, None, 1, None),
        (1000, 30, None, 1, 0),
        (1000, 500, 20, 1, 0),
        (100, 500, 50, 1, 150),
        (100, 200, 50, 1, None),
        (100, 200, 50, 10, 0),
        (100, -1, None, 1, 150),
    ],
)
def test_auto_compiles_from_the_first_epoch_that_repays_it(steps, epochs, patience, repeats, first, monkeypatch):
    monkeypatch.setattr(compiling, "BREAK_EVEN", 15_000)
    stopping = [EarlyStopping("val/score", patience=patience)] if patience else []
    known = {"num_training_batches": steps, "max_epochs": epochs, "max_steps": -1, "early_stopping_callbacks": stopping}
    answers = [compiling.repays(SimpleNamespace(current_epoch=epoch, **known), repeats) for epoch in range(200)]
    assert answers == [first is not None and epoch >= first for epoch in range(200)]


def test_check_says_whether_a_part_compiles(capsys):
    cli("check", "topk")
    assert "It compiles" in capsys.readouterr().out
    assert why_eager("pool", "edge").startswith("Edge")
    assert why_eager("convolution", "gatv2") is why_eager("pruner", "attention") is None
