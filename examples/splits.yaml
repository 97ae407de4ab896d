# How much does the draw of a graph's training, validation and test nodes matter?
title: Six splits
base: {protocol: pfl, method: global-train}
grid:
  seed: [1]
  dataset: [cora, citeseer, pubmed]
  partition.seed: [12345, 1, 2, 3, 4, 5]
table: {rows: [partition.seed], columns: [dataset]}
