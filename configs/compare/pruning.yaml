# Does MVP beat no pruning, and pruning by lot? The paper's MinCut model on the paper's datasets.
options: {config: paper, trainer.max_epochs: 200}
datasets:
  PROTEINS:
  DD:
  NCI1:
  IMDB-BINARY:
  IMDB-MULTI:
  COLLAB: {trainer.max_epochs: 100}
  ogbg-molhiv: {trainer.max_epochs: 40, data.batch_size: 64}
seeds: 10
variants:
  no pruning: {model.prune: none}
  random: {model.prune: random}
  mvp: {}
