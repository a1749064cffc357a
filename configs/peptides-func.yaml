# The default model on Peptides-func (Dwivedi et al. 2022), with its official split. docs/results.md describes the file.
data:
  dataset: peptides-func.csv.gz
  label_columns: [f0, f1, f2, f3, f4, f5, f6, f7, f8, f9]
  split_column: split
model:
  metrics: [average_precision]  # the benchmark's own
