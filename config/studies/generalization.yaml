# pFL-Bench, Tables 2 and 4 to 6. The fairness, efficiency and convergence studies show the same runs.
title: Generalisation
track: personalisation
caption: Each client is scored with its own model, at the round with the lowest validation loss.

base: {protocol: pfl}
options: {fedbn: {estimate: true}}

grid:
  method:
    [global-train, isolated, fedavg, fedavg-ft, fedprox, fedprox-ft, fedopt, fedopt-ft,
     fedavg-fedopt-ft, pfedme, pfedme-ft, hypcluster, hypcluster-ft,
     fedbn, fedbn-ft, fedbn-fedopt, fedbn-fedopt-ft,
     ditto, ditto-ft, ditto-fedopt-ft, ditto-fedbn, ditto-fedbn-ft, ditto-fedbn-fedopt,
     ditto-fedbn-fedopt-ft,
     fedem, fedem-ft, fedem-fedopt-ft, fedem-fedbn, fedem-fedbn-ft, fedem-fedbn-fedopt,
     fedem-fedbn-fedopt-ft]
  # `published` gives the paper's own clients, whose splits have unrelated shares of the labels.
  task:
    FEMNIST, s = 0.2:
      dataset: femnist
      only: &with_fedprox_and_hypcluster
        method:
          [global-train, isolated, fedavg, fedavg-ft, fedprox, fedprox-ft, fedopt, fedopt-ft,
           pfedme, pfedme-ft, hypcluster, hypcluster-ft, fedbn, fedbn-ft, fedbn-fedopt,
           fedbn-fedopt-ft, ditto, ditto-ft, ditto-fedbn, ditto-fedbn-ft, ditto-fedbn-fedopt,
           ditto-fedbn-fedopt-ft, fedem, fedem-ft, fedem-fedbn, fedem-fedbn-ft, fedem-fedbn-fedopt,
           fedem-fedbn-fedopt-ft]
    FEMNIST, s = 0.1:
      dataset: femnist
      train: {sample_rate: 0.1}
      only: &usual
        method:
          [global-train, isolated, fedavg, fedavg-ft, fedopt, fedopt-ft, pfedme, pfedme-ft, fedbn,
           fedbn-ft, fedbn-fedopt, fedbn-fedopt-ft, ditto, ditto-ft, ditto-fedbn, ditto-fedbn-ft,
           ditto-fedbn-fedopt, ditto-fedbn-fedopt-ft, fedem, fedem-ft, fedem-fedbn, fedem-fedbn-ft,
           fedem-fedbn-fedopt, fedem-fedbn-fedopt-ft]
    FEMNIST, s = 0.05: {dataset: femnist, train: {sample_rate: 0.05}, only: *usual}
    CIFAR-10, β = 5: {dataset: cifar-10, partition: {beta: 5, published: true}, only: *usual}
    CIFAR-10, β = 0.5: {dataset: cifar-10, partition: {beta: 0.5, published: true}, only: *usual}
    CIFAR-10, β = 0.1: {dataset: cifar-10, partition: {beta: 0.1, published: true}, only: *usual}
    CoLA: {dataset: cola, partition: {published: true}, only: *usual}
    SST-2: {dataset: sst-2, partition: {published: true}, only: *with_fedprox_and_hypcluster}
    Twitter: {dataset: twitter, only: *usual}
    Cora: {dataset: cora, partition: {published: true}, only: *usual}
    Citeseer: {dataset: citeseer, partition: {published: true}, only: *usual}
    Pubmed: {dataset: pubmed, partition: {published: true}, only: *with_fedprox_and_hypcluster}
    MovieLens-1M:
      dataset: movielens-1m
      only: &without_normalisation
        method:
          [global-train, isolated, fedavg, fedavg-ft, fedopt, fedopt-ft, fedavg-fedopt-ft, pfedme,
           pfedme-ft, ditto, ditto-ft, ditto-fedopt-ft, fedem, fedem-ft, fedem-fedopt-ft]
    MovieLens-10M: {dataset: movielens-10m, only: *without_normalisation}

presets:
  demo:
    grid:
      method:
        [global-train, isolated, fedavg, fedavg-ft, {name: pfedme, lam: 1}, hypcluster, fedbn, ditto,
         fedem]
      task:
        MLP, β = 0.5: {}
        MLP, β = 0.1: {partition: {beta: 0.1}, only: &few {method: [fedavg, fedavg-ft, ditto]}}
        MLP, β = 0.5, s = 1: {train: {sample_rate: 1}, only: *few}
        CNN, β = 0.5:
          model: {name: cnn, channels: [8, 16], hidden: 32}
          train: {rounds: 20, lr: 0.2}
          only: {method: [fedavg, fedbn]}
  laptop:
    grid:
      method:
        [global-train, isolated, fedavg, fedavg-ft, fedprox, fedopt, pfedme, hypcluster, fedbn,
         ditto, fedem]
      task:
        FEMNIST, s = 0.1:
          dataset: femnist
          train: {sample_rate: 0.1, rounds: 30, epochs: 1}
          only: &three {method: [fedavg, fedbn, ditto]}
        FEMNIST, s = 0.05:
          {dataset: femnist, train: {sample_rate: 0.05, rounds: 30, epochs: 1}, only: *three}
        CIFAR-10, β = 0.5:
          dataset: cifar-10
          partition: {published: true}
          train: &short {rounds: 20, epochs: 1}
          only: *three
        CIFAR-10, β = 0.1:
          {dataset: cifar-10, partition: {beta: 0.1, published: true}, train: *short, only: *three}
        CoLA: {dataset: cola, partition: {published: true}, train: *short, only: *three}
        Cora: {dataset: cora, partition: {published: true}}
        Citeseer: {dataset: citeseer, partition: {published: true}}
        Pubmed: {dataset: pubmed, partition: {published: true}}
        MovieLens-100K: {dataset: movielens-100k}
  rehearsal:
    grid:
      task:
        FEMNIST, s = 0.2: {dataset: femnist, only: &one {method: [fedavg]}}
        FEMNIST, s = 0.05: {dataset: femnist, train: {sample_rate: 0.05}, only: *one}
        CIFAR-10, β = 5: {dataset: cifar-10, partition: {beta: 5, published: true}, only: *one}
        CIFAR-10, β = 0.5: {dataset: cifar-10, partition: {published: true}, only: *one}
        CoLA: {dataset: cola, partition: {published: true}, only: *one}
        SST-2: {dataset: sst-2, partition: {published: true}, only: *one}
        Twitter: {dataset: twitter, only: *one}
        Cora: {dataset: cora, partition: {published: true}}
        Citeseer: {dataset: citeseer, partition: {published: true}, only: *one}
        Pubmed: {dataset: pubmed, partition: {published: true}, only: *one}
        MovieLens-1M: {dataset: movielens-1m, only: *one}
        MovieLens-10M: {dataset: movielens-10m, only: *one}

table:
  panels: [task]
  rows: [method]
  metrics:
    [weighted-accuracy, unseen-accuracy, accuracy-gap, weighted-loss, unseen-loss, loss-gap]

figures:
  alpha: # the name that pFL-Bench gives β
    kind: trend
    caption: Accuracy against the evenness of the clients' labels.
    compare: method
    across: task
    against: beta
  sampling:
    kind: trend
    caption: Accuracy against the share of participants that train in a round.
    compare: method
    across: task
    against: sample_rate
