# Table 4 of the MVP paper: which terms of the loss matter. The task gradient is on, since without it and without the
# reconstruction loss nothing would train MVP.
options: {config: paper, trainer.max_epochs: 200, model.prune.task_gradient: true}
datasets: [PROTEINS, DD]
seeds: 10
variants:
  all three: {}
  cross-entropy: {model.reconstruction_weight: 0, model.pool_weight: 0}
  with pool: {model.reconstruction_weight: 0}
  with reconstruction: {model.pool_weight: 0}
  all three, detached: {model.prune.task_gradient: false}
