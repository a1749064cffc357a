# Every pool, with and without MVP: `wandb sweep configs/sweeps/pools.yaml`, then `wandb agent ID`.
project: lightning-gnn
program: cli.py
command: ["${env}", "${interpreter}", "${program}", fit, --config, proteins, --explain.graphs=0, "${args}"]
method: grid
metric: {name: best/val/score, goal: maximize}
parameters:
  model.pool:
    values: [asap, diffpool, dmon, edge, gmt, justbalance, kmis, mincut, none, sag, set2set, sort, topk]
  model.prune: {values: [mvp, none]}
