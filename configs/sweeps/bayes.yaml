# A Bayesian search over MVP and the optimiser: `wandb sweep configs/sweeps/bayes.yaml`, then `wandb agent ID`.
project: lightning-gnn
program: cli.py
command: ["${env}", "${interpreter}", "${program}", fit, --config, proteins, --explain.graphs=0, "${args}"]
method: bayes
run_cap: 60
metric: {name: best/val/score, goal: maximize}
parameters:
  model.prune.scoring: {values: [printed, neighbours]}
  model.prune.views: {values: [2, 4, 8]}
  model.prune.threshold: {min: 1.0, max: 3.0}
  model.prune.task_gradient: {values: [true, false]}
  model.reconstruction_weight: {distribution: log_uniform_values, min: 0.1, max: 10.0}
  model.optimizer: {values: [adam, adamw]}
  model.lr: {distribution: log_uniform_values, min: 0.0002, max: 0.01}
  model.weight_decay: {distribution: log_uniform_values, min: 0.000001, max: 0.01}
  data.batch_size: {values: [32, 64, 128]}
