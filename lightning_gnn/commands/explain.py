"""`explain`: TraP2 on a checkpoint's test graphs, on chosen graphs or nodes, or on an input file."""

from collections.abc import Sequence

from lightning_gnn.commands.arguments import Arguments, section
from lightning_gnn.commands.job import Job
from lightning_gnn.commands.predict import read_input
from lightning_gnn.commands.run_folder import choose_folder, load_data, logged_run
from lightning_gnn.commands.summary import summarise
from lightning_gnn.training import TraP2Callback


def explain(words: Sequence[str]) -> None:
    job = Job("explain", Arguments.parse(words))
    folder = choose_folder(job)
    explainer = TraP2Callback(**section(job.options, "explain"), folder=folder)
    job.start()
    graphs = read_input(job) if job.options["input"] else None
    if graphs is None:
        load_data(job)
    strategy = job.trainer.strategy

    def on_each_rank() -> None:
        strategy.setup_environment()
        model = job.model.to(strategy.root_device)
        if graphs is None:
            explainer.explain_test(job.trainer, model, job.datamodule)
        else:  # all of the file, unless a number was asked for
            count = explainer.graphs if "explain.graphs" in job.arguments.typed else len(graphs)
            explainer.run(job.trainer, model, graphs, range(len(graphs))[:count])

    with logged_run(job, folder):
        strategy.launcher.launch(on_each_rank, trainer=job.trainer) if strategy.launcher else on_each_rank()
        summarise(job, folder, {}, explainer.explanations)
