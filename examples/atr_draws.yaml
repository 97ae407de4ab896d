# Three published cells on USPS, with the draws and the settings of ATR-Bench's code.
title: ATR-Bench's own draws
plugins: [atr_draws.py, ../replay/atr/sageflow.py]
base: {dataset: usps}
grid:
  seed: [0]
  cell:
    CRFL, backdoor:
      method: atr-start
      aggregator: {name: crfl, ramp: [10, 2], votes: 0}
      attack: atr-backdoor
    Sageflow, backdoor:
      method: atr-start
      aggregator: atr-sageflow
      attack: atr-backdoor
    RFA, pair flipping:
      method: [atr-start, {name: fedprox, mu: 0.0001}]
      aggregator: rfa
      attack: {name: pair-flipping, ratio: 0.4}
table: {rows: [cell], metrics: [accuracy, attack-success-rate]}
