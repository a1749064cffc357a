# Every pool in one network. All information passes through the pool, and nothing is pruned before it.
options:
  model: {prune: none, lr: 0.003, calibrate: false}
  model.compile: false  # only some pools compile, and the times are to compare the pools
  model.backbone: {conv: gin, channels: 64, depth: 2, levels: 1, pooled_depth: 1, skip: false}
  data.batch_size: 64
  trainer.max_epochs: 50
  patience: null
datasets:
  PROTEINS:
  NCI1:
  ogbg-molesol: {data.split: official}
seeds: 5
variants:
  random: {model.pool: random}  # the baseline: clusters drawn at random
  none: {model.pool: none}
  asap: {model.pool: asap}
  bnpool: {model.pool: bnpool}
  cheeger: {model.pool: cheeger}
  diffpool: {model.pool: diffpool}
  dmon: {model.pool: dmon}
  edge: {model.pool: edge}
  eigen: {model.pool: eigen}
  gmt: {model.pool: gmt}
  graclus: {model.pool: graclus}
  hosc: {model.pool: hosc}
  justbalance: {model.pool: justbalance}
  kmis: {model.pool: kmis}
  lapool: {model.pool: lapool}
  maxcut: {model.pool: maxcut}
  mincut: {model.pool: mincut}
  ndp: {model.pool: ndp}
  nmf: {model.pool: nmf}
  pan: {model.pool: pan}
  sag: {model.pool: sag}
  sep: {model.pool: sep}
  set2set: {model.pool: set2set}
  sort: {model.pool: sort}
  topk: {model.pool: topk}
