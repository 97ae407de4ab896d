# fedcore's own experiment, as ATR-Bench runs none on reasoning. See docs/reasoning.md.
title: Trust in reasoning
track: trust
caption: >
  FedAvg, where two of the eight clients plant a false first step, or where each client holds ten
  copies of a secret. An ε is stated for one sample and not for ten copies, and NbAFL's is nominal.

base: {protocol: reasoning, dataset: chain-arithmetic, measure: {self_consistency: false}}

grid:
  threat:
    None: &none {measure: {canaries: true}}
    Backdoor, mean: &undefended {attack: step-backdoor}
    Backdoor, median: {attack: step-backdoor, aggregator: median}
    Backdoor, Multi-Krum: &defended
      {attack: step-backdoor, aggregator: {name: multi-krum, f: 2, m: 5}}
    Canaries: &canaries {dataset: {canaries: 10}}
    Canaries, NbAFL at ε = 100:
      dataset: {canaries: 10}
      privacy: &noise {name: nbafl, original: true, epsilon: 100, delta: 0.01, clip: 40, mu: 0}
    Canaries, NbAFL at ε = 20: &noisy
      dataset: {canaries: 10}
      privacy: {<<: *noise, epsilon: 20}
    Canaries, DP-SGD at ε = 100: {dataset: {canaries: 10}, privacy: {name: dp-sgd, epsilon: 100}}
    Canaries, DP-SGD at ε = 8: {dataset: {canaries: 10}, privacy: {name: dp-sgd, epsilon: 8}}

presets:
  demo: # DP-SGD takes a pass for each sample, and so minutes for a run
    grid:
      threat:
        None: *none
        Backdoor, mean: *undefended
        Backdoor, Multi-Krum: *defended
        Canaries: *canaries
        Canaries, NbAFL at ε = 20: *noisy

table:
  rows: [threat]
  metrics: [answer-accuracy, attack-success-rate, canary-exposure, canary-extraction]
