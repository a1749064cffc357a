data:
  dataset: PROTEINS
