# pFL-Bench, Table 21.
title: Memory and time
track: cost
caption: >
  These depend on the machine and on what else it ran, so compare them only within a table. Runs
  that share a job also share its memory.

base: {protocol: pfl}
options: {fedbn: {estimate: true}}

grid:
  method:
    [global-train, isolated, fedavg, fedavg-ft, fedprox, fedprox-ft, fedopt, fedopt-ft, pfedme,
     pfedme-ft, hypcluster, hypcluster-ft, fedbn, fedbn-ft, fedbn-fedopt, fedbn-fedopt-ft, ditto,
     ditto-ft, ditto-fedbn, ditto-fedbn-ft, ditto-fedbn-fedopt, ditto-fedbn-fedopt-ft, fedem,
     fedem-ft, fedem-fedbn, fedem-fedbn-ft, fedem-fedbn-fedopt, fedem-fedbn-fedopt-ft]
  task:
    FEMNIST: {dataset: femnist}
    SST-2: {dataset: sst-2, partition: {published: true}}

presets:
  demo:
    grid:
      method: [global-train, isolated, fedavg, fedavg-ft, ditto, fedem]
      task: {optdigits: {}}
  laptop:
    grid:
      method: [fedavg, fedbn, ditto]
      task:
        FEMNIST: {dataset: femnist, train: {sample_rate: 0.1, rounds: 30, epochs: 1}}
        CoLA: {dataset: cola, partition: {published: true}, train: {rounds: 20, epochs: 1}}
  rehearsal:
    grid: {method: [fedavg]}

table:
  rows: [method]
  columns: [task]
  metrics: [mean-memory-mb, peak-memory-mb, run-seconds]
