# The whole job on generated graphs, in which one planted motif decides the class. Needs no download or account.
data:
  dataset: motifs
model:
  pool: mincut
  prune: mvp
  lr: 0.005
  schedule: one_cycle
trainer:
  max_epochs: 20
