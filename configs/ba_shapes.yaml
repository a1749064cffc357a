# Node classification on a generated graph. Also takes --data.dataset ba_community, tree_cycles or tree_grid.
data:
  dataset: ba_shapes
model:
  backbone: {conv: gin, channels: 32, depth: 3}
  lr: 0.01
  schedule: cosine
trainer:
  max_epochs: 100
