# fedcore's own experiment, as ATR-Bench runs none on reasoning. See docs/reasoning.md.
title: Reasoning
track: reasoning
caption: >
  Ways to learn reasoning from several clients. In chain arithmetic each client knows two of the
  four operations. Isolated is the mean over the clients' own models.

base: {protocol: reasoning}

grid:
  task:
    Chain arithmetic: &chains {dataset: chain-arithmetic}
    GSM8K: {dataset: gsm8k}
  training:
    FedAvg: {}
    FedAvg, answers only: {dataset: {traces: false}}
    Isolated: {method: isolated}
    Global-Train: {method: global-train}
    Trace distillation: {method: trace-distillation, only: {task: [Chain arithmetic]}}

presets:
  demo: &embedded
    grid: {task: {Chain arithmetic: *chains}}
  laptop: *embedded
  rehearsal:
    grid:
      task:
        Chain arithmetic: *chains
        GSM8K:
          dataset: gsm8k
          model: {new_tokens: 8}
          partition: {clients: 2}
          only: {training: ["FedAvg, answers only"]}

table:
  panels: [task]
  rows: [training]
  metrics:
    [answer-accuracy, composition-accuracy, long-accuracy, self-consistency, step-validity,
     trace-coherence, faithfulness]
