# Each dataset, model, method, rule and attack of `paper` once, to find out early what would fail.
description: a rehearsal of two steps, scored on a sample, whose numbers mean nothing
like: paper # a study without a part for this preset runs its whole `paper` grid
seeds: [0]
protocols:
  pfl: {seeds: [1]}
override: # two rounds, so that what a method carries from one to the next is tried too
  train: {rounds: 2, steps: 1, batch_size: 8, eval_samples: 32}
