# pFL-Bench (arXiv 2206.03655): each client has its own splits, and validation picks the round.
# Later layers win: defaults, the dataset's, the method's best settings in pfl.csv, the user's spec.
defaults:
  partition: {name: dirichlet, seed: 12345}
  model: cnn
  method: fedavg
  aggregator: mean
  train:
    rounds: 1000
    epochs: 1
    batch_size: 32
    lr: 0.05
    clip: 5
    sample_rate: 0.2
    unseen: 0.2
    eval_every: 10
    patience: 5

# What `tune` tries.
search:
  train.lr: [0.005, 0.01, 0.05, 0.1, 0.5]
  train.epochs: [1, 3]
  fedprox.mu: [0.001, 0.01, 0.1, 1]
  fedopt.server_lr: [0.05, 0.1, 0.5, 1, 1.5]
  ditto.lam: [0.05, 0.1, 0.2, 0.5, 0.8]
  pfedme.lam: [0.05, 0.1, 0.2, 0.9]
  pfedme.inner_steps: [1, 3]

datasets:
  femnist:
    partition: {name: natural, clients: 200}
    model: {name: cnn, hidden: 2048}
    options: {ditto: {personal_lr: 0.01}}
  cifar-10:
    partition: {clients: 100, beta: 0.5}
    options: {ditto: {personal_lr: 0.01}}
  cola: &sentences
    partition: {clients: 50, beta: 0.4, min_size: 1}
    model: bert-tiny
    train: {rounds: 500, batch_size: 64, eval_every: 5}
    options: {ditto: {personal_lr: 0.1}}
  sst-2:
    <<: *sentences
    options: {ditto: {personal_lr: 0.3}}
  twitter: # The paper gives no rate, clip or interval.
    partition: {name: natural, clients: 13203}
    model: linear
    train: {batch_size: 64, lr: 0.1}
    options: {pfedme: {lam: 5}}
  cora: &graphs
    partition: {name: louvain, clients: 5}
    model: gin
    # A batch is all of a client's nodes, so an epoch is one step.
    train:
      {rounds: 500, batch_size: 100000, clip: null, weight_decay: 5.0e-4, sample_rate: 1, eval_every: 5}
    # Ditto's searched rate never acted in the paper's code, so pfl.csv gives it FedAvg's.
    options: {ditto: {personal_lr: 0.25}}
    search: {train.epochs: [1, 3, 6], pfedme.inner_steps: [1, 3, 6]}
  citeseer: *graphs
  pubmed: *graphs
  movielens-1m: &ratings
    partition: {name: user, clients: 1000}
    model: mf
    train: {batch_size: 1024}
    options: {ditto: {personal_lr: 1}}
    search:
      {train.lr: [0.01, 0.05, 0.1, 0.5, 1, 2], train.epochs: [1, 3, 6], pfedme.inner_steps: [1, 3, 6]}
  movielens-10m:
    <<: *ratings
    partition: {name: item, clients: 1000}
  # Not in the paper.
  movielens-100k:
    <<: *ratings
    partition: {name: user, clients: 100}
    searched_on: movielens-1m
  heart-disease: # Every hospital trains in every round.
    train: {rounds: 200, sample_rate: 1, unseen: 0, eval_every: 2, patience: 10}
  optdigits: &embedded
    model: mlp
    train: {rounds: 200, sample_rate: 0.5, eval_every: 5}
  optdigits-domains: *embedded
