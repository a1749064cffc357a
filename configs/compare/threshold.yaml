# Figure 4b of the MVP paper: how many deviations above its graph's mean a score may lie.
options: {config: paper, trainer.max_epochs: 200}
datasets: [PROTEINS]
seeds: 10
variants:
  2 deviations: {}
  1 deviation: {model.prune.threshold: 1}
  1.5 deviations: {model.prune.threshold: 1.5}
  3 deviations: {model.prune.threshold: 3}
