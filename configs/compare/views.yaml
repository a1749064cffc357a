# Table 2 of the MVP paper: the number of views, against attention scoring and ensembles of single-view models.
options: {config: paper, trainer.max_epochs: 200}
datasets: [PROTEINS]
seeds: 10
variants:
  mvp, 8 views: {}
  mvp, 4 views: {model.prune.views: 4}
  mvp, 2 views: {model.prune.views: 2}
  mvp, 1 view: {model.prune.views: 1}
  ensemble of 2: {model.prune.views: 1, ensemble: 2}
  ensemble of 4: {model.prune.views: 1, ensemble: 4}
  ensemble of 8: {model.prune.views: 1, ensemble: 8}
  attention, 8 views: {model.prune: attention, model.prune.views: 8}
  attention, 4 views: {model.prune: attention, model.prune.views: 4}
  attention, 2 views: {model.prune: attention, model.prune.views: 2}
  attention, 1 view: {model.prune: attention}
