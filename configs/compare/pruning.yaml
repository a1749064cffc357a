# Does MVP beat no pruning, and pruning by lot? The paper's MinCut model on the paper's datasets.
options: {config: paper, trainer.max_epochs: 200}
datasets: [PROTEINS, DD, NCI1, IMDB-BINARY, IMDB-MULTI, COLLAB, ogbg-molhiv]
seeds: 10
variants:
  no pruning: {model.prune: none}
  random: {model.prune: random}
  mvp: {}
