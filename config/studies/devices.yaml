# pFL-Bench, Table 10, with FedAvg and with a server that waits for every unequal device.
title: Unequal devices
track: cost
caption: A server that waits for every device, and one that asks more and drops the slowest.

base: {protocol: pfl, dataset: femnist}

grid:
  method: [fedavg, ditto]
  round:
    Equal devices: {}
    Unequal, all awaited: {devices: {name: unequal, keep: 1}}
    Unequal, the first 80 %: {devices: unequal, train: {sample_rate: 0.25}}

presets:
  demo:
    base: {dataset: optdigits}
    grid:
      round:
        Equal devices: {}
        Unequal, all awaited: {devices: {name: unequal, keep: 1, synthetic: true}}
        Unequal, the first 80 %:
          {devices: {name: unequal, synthetic: true}, train: {sample_rate: 0.625}}
  laptop:
    base: {model: {hidden: 128}, train: {rounds: 20, epochs: 1}}
  rehearsal:
    grid: {method: [fedavg]}

table:
  rows: [method, round]
  metrics:
    [weighted-accuracy, unseen-accuracy, accuracy-std, bottom-decile-accuracy, flops,
     communication-bytes, convergence-round, virtual-seconds]
