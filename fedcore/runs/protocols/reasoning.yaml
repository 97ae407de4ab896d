# Federated reasoning. These settings are fedcore's own, as ATR-Bench runs no such experiment.
# Later layers win: defaults, then the dataset's, then the model's, then the user's spec.
defaults:
  partition: iid
  model: causal-lm
  method: fedavg
  aggregator: mean
  train: {rounds: 20, steps: 10, batch_size: 32, optimizer: adam, lr: 0.005}

datasets:
  chain-arithmetic:
    partition: {name: natural, clients: 8}
    model: tiny-transformer
    measure: {self_consistency: true, validation: true}
  prontoqa:
    partition: {clients: 4}
  gsm8k: &eight
    partition: {clients: 8}
  svamp: *eight
  proofwriter: *eight
