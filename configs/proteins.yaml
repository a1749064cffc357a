# MVP + MinCut on PROTEINS. The graphs are few and their inputs say much, so the backbone is small and regularised.
data:
  dataset: PROTEINS
model:
  pool: mincut
  prune: mvp
  backbone: {conv: gcs, channels: 32, depth: 2, dropout: 0.3}
  schedule: one_cycle
  label_smoothing: 0.1
trainer:
  max_epochs: 40
