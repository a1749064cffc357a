"""The Python interface, with a plain Trainer."""

from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer
from ogb.graphproppred import Evaluator
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.testing import assert_close

from lightning_gnn import MVP, GraphClassifier, GraphDataModule, TraP2, TraP2Callback
from lightning_gnn.data import GraphLoader
from lightning_gnn.targets import Classes, Tasks
from lightning_gnn.targets.metrics import Scorer
from lightning_gnn.training.explanations import AsPyG, explain
from registry import POOLS
from registry.errors import UserError
from tests.helpers import read_json, save_graphs

SMALL = {"channels": 8, "depth": 1, "norm": "none", "levels": 2}


def trainer(**options):
    return Trainer(**{"max_epochs": 1, "logger": False, "enable_model_summary": False, "accelerator": "cpu"} | options)


def attached(data, **options):
    torch.manual_seed(0)
    model = GraphClassifier(**{"pool": "mincut", "prune": "mvp", "backbone": SMALL, "calibrate": False} | options)
    model.attach(data, "test")
    return model.eval()


def test_a_plain_trainer_keeps_explains_and_reloads_the_best_model(dataset):
    graphs = torch.load(dataset, weights_only=False)
    model, data = GraphClassifier("topk", MVP(views=2), SMALL, lr=0.05), GraphDataModule(graphs)
    fitting = trainer(max_epochs=6, callbacks=[TraP2Callback(graphs=2)])
    fitting.fit(model, data)
    best = GraphClassifier.load_from_checkpoint(fitting.checkpoint_callback.best_model_path)
    assert best.history[-1]["val/score"] == max(epoch["val/score"] for epoch in model.history)
    assert read_json("checkpoints/explanations.json") == explain(
        best, data.graphs, [r["graph"] for r in read_json("checkpoints/explanations.json")], TraP2()
    )
    assert Path("checkpoints/report.html").exists()
    assert torch.cat([ids for ids, _ in fitting.predict(best, data)]).tolist() == data.split.test.tolist()
    assert fitting.test(datamodule=data, ckpt_path="best") == trainer().test(best, GraphDataModule(graphs))
    with pytest.raises(UserError, match="was trained on"):
        trainer().test(best, GraphDataModule(graphs, split_seed=1))


def test_an_epochs_loss_is_the_weighted_terms_averaged_over_graphs(dataset):
    data = GraphDataModule(str(dataset), batch_size=7)
    model = attached(data, lr=1e-30, reconstruction_weight=0.5, pool_weight=3).train()
    trainer().fit(model, data)
    losses = []
    for batch in GraphLoader(data.graphs, data.schema.features, data.split.train, 1):
        output = model(batch)
        assert sum(name == "pool/cut" for name, _ in output.losses) == 2
        auxiliary = sum((3 if name.startswith("pool") else 0.5) * loss for name, loss in output.losses)
        losses.append((cross_entropy(output.logits, batch.y) + auxiliary).item())
    assert model.history[0]["train/loss"] == pytest.approx(np.mean(losses), rel=1e-5)


def test_missing_labels_are_left_out_of_the_loss():
    data = GraphDataModule(str(save_graphs("tasks.pt", 100, tasks=3)))
    model, batch = attached(data), next(iter(data.val_dataloader()))
    batch.y[:, 1] = torch.nan
    expected = binary_cross_entropy_with_logits(model(batch).logits[:, ::2], batch.y[:, ::2]).item()
    assert model.evaluate([batch]).metrics["cross_entropy"] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "metric"), [("ogbg-moltox21", "roc_auc"), ("ogbg-molmuv", "average_precision")])
@pytest.mark.parametrize("scale", [0.1, 1, 300])
def test_metrics_equal_ogbs_evaluator(name, metric, scale):
    torch.manual_seed(0)
    evaluator = Evaluator(name)
    y = (torch.rand(200, evaluator.num_tasks) < 0.3).float()
    logits = (torch.randn_like(y) + y).round(decimals=1) * scale
    y[:, 0] = 0
    y[torch.rand_like(y) < 0.3] = torch.nan
    (expected,) = evaluator.eval({"y_true": y, "y_pred": logits}).values()
    assert Scorer(Tasks(list(map(str, range(y.shape[1])))), [metric])(logits, y)[metric] == pytest.approx(
        expected, abs=1e-6
    )


def test_two_classes_score_as_one_task_and_one_class_has_no_auc():
    torch.manual_seed(0)
    logits, y = 50 * torch.randn(99, 2), torch.randint(2, (99,))
    (expected,) = Evaluator("ogbg-molhiv").eval({"y_true": y[:, None], "y_pred": logits.diff()}).values()
    accuracy = (logits.argmax(1) == y).sum().item() / 99
    score = Scorer(Classes(["a", "b"]), ["accuracy", "roc_auc"])
    assert score(logits, y) == pytest.approx({"accuracy": accuracy, "roc_auc": expected})
    assert "roc_auc" not in score(logits, 0 * y)


@pytest.mark.parametrize("prune", ["none", MVP(scoring="printed", threshold=1)], ids=["none", "mvp"])
@pytest.mark.parametrize("pool", POOLS.all())
def test_every_pool_is_explained_on_the_original_nodes(dataset, pool, prune):
    data = GraphDataModule(str(dataset))
    model, batch = attached(data, pool=pool, prune=prune), data.test_dataloader().collate(np.array([12]))
    x, edges = data.schema.features.content(data.graphs, 12).values()
    assert_close(AsPyG(model, None)(x, edges), model(batch).logits)
    (record,) = explain(model, data.graphs, [12], TraP2(probes=32))
    assert (len(record["node_scores"]), len(record["edge_scores"])) == (18, edges.shape[1] // 2)
    assert max(record["node_scores"]) == 1
    assert record["pruned"] == ([] if prune == "none" else (~model(batch).kept).nonzero().flatten().tolist())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("pool", POOLS.all())
def test_a_gpu_agrees_with_the_cpu(dataset, pool, precision):
    data = GraphDataModule(str(dataset))
    model = attached(data, pool=pool, prune=MVP(scoring="printed", task_gradient=True)).train()
    trainer(accelerator="cuda", devices=1, precision=precision, callbacks=[TraP2Callback(graphs=1)]).fit(model, data)
    on_cpu = model.eval().evaluate(data.test_dataloader())
    assert_close(model.cuda().evaluate(data.test_dataloader()).outputs, on_cpu.outputs, rtol=1e-3, atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_step_without_pruning_never_waits_for_the_gpu(dataset):
    data = GraphDataModule(str(dataset))
    model = attached(data, prune="none").cuda().train()
    epoch, batch = model.epochs["train"], next(iter(data.train_dataloader()))
    first = model.step(batch.to("cuda"), epoch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        (second := model.step(batch.to("cuda"), epoch)).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(first, second)
