data:
  dataset: NCI1
  batch_size: 64
model:
  lr: 0.004
  schedule: one_cycle
  label_smoothing: 0.1
trainer:
  max_epochs: 80
patience: null
