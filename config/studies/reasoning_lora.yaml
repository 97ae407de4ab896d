# fedcore's own experiment, as ATR-Bench runs none on reasoning. See docs/reasoning.md.
title: Reasoning with adapters
track: reasoning
caption: >
  Clients train LoRA adapters on a frozen base. The tiny transformer's base knows the format and
  two of the four operations. FedSA-LoRA is the mean over the clients' own models.

base: {protocol: reasoning}

grid:
  task:
    Chain arithmetic: &chains {dataset: chain-arithmetic}
    ProntoQA with SmolLM2-135M: {dataset: prontoqa}
    ProofWriter with SmolLM2-135M: {dataset: proofwriter}
    GSM8K with SmolLM2-135M: {dataset: gsm8k}
    SVAMP with SmolLM2-135M: {dataset: svamp}
  method: [lora-base, fedit, ffa-lora, fedex-lora, flora, flexlora, fedsa-lora]

presets:
  demo:
    grid: {task: {Chain arithmetic: *chains}, method: [lora-base, fedit, ffa-lora, fedex-lora]}
  laptop:
    grid:
      task:
        Chain arithmetic: *chains
        ProntoQA with SmolLM2-135M:
          dataset: prontoqa
          train: {rounds: 4, batch_size: 4}
          only: {method: [lora-base, fedit]}
  rehearsal:
    grid:
      task:
        Chain arithmetic: *chains
        ProntoQA with SmolLM2-135M:
          <<: &briefly {model: {new_tokens: 8}, partition: {clients: 2}, only: {method: [fedit]}}
          dataset: prontoqa
        ProofWriter with SmolLM2-135M: {<<: *briefly, dataset: proofwriter}
        GSM8K with SmolLM2-135M: {<<: *briefly, dataset: gsm8k}
        SVAMP with SmolLM2-135M: {<<: *briefly, dataset: svamp}

table:
  panels: [task]
  rows: [method]
  metrics: [answer-accuracy, step-validity, faithfulness, upload-bytes, download-bytes]
