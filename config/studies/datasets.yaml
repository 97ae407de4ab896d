# pFL-Bench, Table 1 and its figures of the data. A run of one step is enough to describe a task.
title: Datasets
caption: The clients of each task.

base: {protocol: pfl, train: {rounds: 1, steps: 1}}

grid:
  seed: [1]
  task:
    FEMNIST: {dataset: femnist}
    CIFAR-10, β = 5: {dataset: cifar-10, partition: {beta: 5, published: true}}
    CIFAR-10, β = 0.5: {dataset: cifar-10, partition: {published: true}}
    CIFAR-10, β = 0.1: {dataset: cifar-10, partition: {beta: 0.1, published: true}}
    CoLA: {dataset: cola, partition: {published: true}}
    SST-2: {dataset: sst-2, partition: {published: true}}
    Twitter: {dataset: twitter}
    Cora: {dataset: cora, partition: {published: true}}
    Citeseer: {dataset: citeseer, partition: {published: true}}
    Pubmed: {dataset: pubmed, partition: {published: true}}
    MovieLens-1M: {dataset: movielens-1m}
    MovieLens-10M: {dataset: movielens-10m}

presets:
  demo:
    grid:
      task:
        β = 5: {partition: {beta: 5}}
        β = 0.5: {}
        β = 0.1: {partition: {beta: 0.1}}
  laptop:
    grid:
      task:
        FEMNIST: {dataset: femnist}
        CIFAR-10, β = 0.5: {dataset: cifar-10, partition: {published: true}}
        CIFAR-10, β = 0.1: {dataset: cifar-10, partition: {beta: 0.1, published: true}}
        CoLA: {dataset: cola, partition: {published: true}}
        Cora: {dataset: cora, partition: {published: true}}
        Citeseer: {dataset: citeseer, partition: {published: true}}
        Pubmed: {dataset: pubmed, partition: {published: true}}
        MovieLens-100K: {dataset: movielens-100k}

table:
  rows: [task]
  metrics: [clients, mean-size, size-std, label-distance, parameters]

figures:
  sizes: {kind: sizes, caption: How many samples the clients hold., panels: [task]}
  labels: {kind: classes, caption: How many samples of a label the clients hold., panels: [task]}
  distances:
    kind: distances
    caption: How far apart the training labels of two clients are; 0.83 is no label in common.
    panels: [task]
