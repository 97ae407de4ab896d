title: A new rule against eight others
plugins: [my_rule.py]
base: {dataset: usps}
grid:
  aggregator:
    [mean, median, trimmed-mean, multi-krum, bulyan, rfa, dnc, centred-clipping, near-median]
  attack: [pair-flipping, sign-flipping, lie, min-sum]
  ratio: [0.2]
  seed: [0, 1, 2]
presets:
  demo: {base: {dataset: optdigits}}
table:
  rows: [aggregator]
  columns: [attack]
  baseline: median
