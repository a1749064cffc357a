# MVP + MinCut on ogbg-molhiv, with bond features. Add --data.split official for OGB's scaffold split.
data:
  dataset: ogbg-molhiv
  batch_size: 128
model:
  pool: mincut
  prune: mvp
  backbone: {conv: gin, dropout: 0.2}
  schedule: one_cycle
trainer:
  max_epochs: 15
