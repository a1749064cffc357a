# Does MVP find nodes that do not belong, and leave clean data alone? NCI1, as it is and with 7% planted nodes.
# Each variant is one network of the default model. planted-ensemble.yaml has the whole ensemble.
options:
  data.degree: false  # degrees are computed before pruning, so they would keep a trace of the planted nodes
  data.clustering: false
  model.members: 1
datasets:
  clean: {data.dataset: NCI1}
  planted: {data.dataset: NCI1, data.planted: 0.07}
seeds: 5
variants:
  no pruning: {model.prune: none}
  printed: {model.prune: {name: mvp, scoring: printed}}
  neighbours: {model.prune: {name: mvp, scoring: neighbours, threshold: 1.5}}
  default: {}  # as `neighbours`, but the pruned nodes still reach the readout
