# Figure 4c of the MVP paper: a wider backbone in place of MVP's parameters.
options: {config: paper, trainer.max_epochs: 200}
datasets: [PROTEINS]
seeds: 10
variants:
  mvp: {}
  32 channels: {model.prune: none}
  38 channels: {model.prune: none, model.backbone.channels: 38}
  44 channels: {model.prune: none, model.backbone.channels: 44}
