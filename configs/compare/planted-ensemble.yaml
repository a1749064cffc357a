# The data and splits of planted.yaml, for the whole default ensemble with and without its pruner.
options: {data.degree: false, data.clustering: false}
datasets:
  clean: {data.dataset: NCI1}
  planted: {data.dataset: NCI1, data.planted: 0.07}
seeds: 5
variants:
  no pruning: {model.prune: none}
  default: {}
