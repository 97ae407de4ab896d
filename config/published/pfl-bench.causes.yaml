# Why a cell of pfl-bench.csv may differ from ours. "The code" is the paper's published code.
# Each mechanism was read in that code or run. `inferred` says that its effect on these cells is not
# measured. `comparable: false` marks cells that hold another quantity, or whose setting is not known.
# `replayed_by` names the variants in replay/ that copy a cause; the ledger marks it as run with them.
causes:
  - where: {metric: communication-bytes}
    status: confirmed
    comparable: false
    text: The published bytes are sizes of Python objects without their tensors, averaged over workers.
  - where: {metric: flops}
    status: confirmed
    comparable: false
    text: The published FLOPs are forward multiply-adds, averaged over workers; ours are totals.
  - where: {metric: convergence-round}
    status: confirmed
    comparable: false
    text: The published means count a run that never stops as round 0.
  - where: {table: 21}
    status: confirmed
    comparable: false
    text: Memory and time belong to the machine, and the published ones were shared with other runs.
  - where: {dataset: twitter}
    status: confirmed
    comparable: false
    text: The settings of the Twitter runs are not published.
  - where: {method: [fedprox*, hypcluster*, ditto-hetero-device]}
    status: confirmed
    comparable: false
    text: The settings of this method's runs are not published.
  - where:
      method: pfedme*
      dataset: [femnist, cifar-10, cola, sst-2, twitter, movielens-*]
    status: confirmed
    comparable: false
    text: The code's pFedMe reuses batches across splits, so its test scores include training samples.

  - where: {method: [fedopt, fedopt-ft], dataset: [femnist, cifar-10, cora, citeseer, pubmed]}
    status: inferred
    text: The code's FedOpt never updates BatchNorm's running statistics.
    replayed_by: pfl/fedopt.py
  - where: {method: ditto*, metric: [unseen-*, "*-gap"]}
    status: inferred
    text: The code scores Ditto's unseen clients with untrained personal models; ours use the shared one.
    replayed_by: pfl/ditto.py
  - where: {method: ditto*}
    status: inferred
    text: >
      The code's Ditto gives most steps to the personal model. With one batch or one epoch it gives
      it all of them and uploads it, so the published rate of the shared model never acted.
    replayed_by: pfl/ditto.py
  - where: {method: pfedme*}
    status: inferred
    text: The code's pFedMe scores the shared model, and moves it on another schedule; ours scores θ.
    replayed_by: pfl/pfedme.py
  - where: {method: fedem*}
    status: inferred
    text: The code's FedEM components start equal and ignore their weights, which makes it FedAvg.
    replayed_by: pfl/fedem.py
  - where: {method: "*-ft"}
    status: inferred
    text: The code fine-tunes for one to five steps, in place, so private state keeps earlier tuning.
    replayed_by: [pfl/fine_tuning.py, pfl/ditto.py, pfl/pfedme.py, pfl/fedem.py]
  - where:
      method: "*fedbn*"
      dataset: [femnist, cifar-10, cora, citeseer, pubmed]
      metric: [unseen-*, "*-gap"]
    status: inferred
    text: The code leaves an unseen client's BatchNorm statistics at 0 and 1; ours estimates them.
    replayed_by: pfl/fedbn.py
  - where: {method: fedbn-ft, dataset: [cora, citeseer, pubmed, sst-2]}
    status: inferred
    text: This row was run without FedBN's private layers.
    replayed_by: pfl/shared_norms.py
  - where: {method: fedbn, dataset: sst-2}
    status: inferred
    text: The stored run keeps no LayerNorm layer private, and its scores equal FedAvg's.
    replayed_by: pfl/shared_norms.py
  - where: {method: global-train, dataset: [femnist, cola, sst-2, cifar-10, movielens-*]}
    status: inferred
    text: When the code pools the clients' data, one client's is missing.
    replayed_by: pfl/global_train.py
  - where: {dataset: cola, metric: weighted-accuracy}
    status: inferred
    general: true
    text: Six published rows have 71.85, which looks like one class predicted for all.
  - where: {dataset: cifar-10}
    status: inferred
    general: true
    text: The code normalises CIFAR-10 with MNIST's mean and deviation.
    replayed_by: pfl/cifar_10.py
  - where: {dataset: pubmed}
    status: inferred
    general: true
    text: The code's network has five outputs for Pubmed's three classes.
    replayed_by: pfl/five_outputs.py
  - where: {dataset: movielens-*}
    status: inferred
    general: true
    text: Some of the published runs had batches of 64, or no clipping.
  - where: {dataset: femnist}
    status: inferred
    text: The paper's 200 writers are not known, and the code may have made its pixels binary.
  - where: {metric: ["*accuracy*", "*loss*"]}
    status: inferred
    general: true
    text: >
      The code takes each score from its own best round, lets the test loss take part in the choice,
      and outside MovieLens stops on a loss that is weighted by squared size.
    replayed_by: pfl/rounds.py
