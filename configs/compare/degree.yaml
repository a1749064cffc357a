# Table 3 of the MVP paper: pruning by degree.
options: {config: paper, trainer.max_epochs: 200}
datasets: [PROTEINS]
seeds: 10
variants:
  mvp: {}
  lowest 10%: {model.prune: degree, model.prune.share: 0.1}
  lowest 20%: {model.prune: degree, model.prune.share: 0.2}
  degree below 3: {model.prune: degree, model.prune.below: 3}
  degree below 4: {model.prune: degree, model.prune.below: 4}
