# The default model on the ten folds of Errica et al. (2020), with the same settings for every dataset.
# Save their files, from diningphil/gnn-comparison, as splits/NAME.json.
folds: 10
metric: accuracy
variants:
  default: {}
datasets:
  PROTEINS: {data.split: splits/PROTEINS.json}
  DD: {data.split: splits/DD.json}
  NCI1: {data.split: splits/NCI1.json}
  IMDB-BINARY: {data.split: splits/IMDB-BINARY.json}
  IMDB-MULTI: {data.split: splits/IMDB-MULTI.json}
  COLLAB: {data.split: splits/COLLAB.json}
  REDDIT-BINARY: {data.split: splits/REDDIT-BINARY.json}
