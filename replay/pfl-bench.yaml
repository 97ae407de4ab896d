# Where pFL-Bench's code departs from its protocol and methods. docs/replay.md explains the keys.
# If several entries replace the same component, the last one wins.
variants:
  - {file: pfl/rounds.py, where: {protocol: pfl}}
  - {file: pfl/five_outputs.py, where: {protocol: pfl, dataset: pubmed, model: gin}}
  - {file: pfl/cifar_10.py, where: {protocol: pfl, dataset: cifar-10}}
  - file: pfl/global_train.py
    where: {protocol: pfl, method: global-train, model: [cnn, bert-tiny, mf]}
    replaces: global-train

  # With FedBN the statistics never reach the server, so FedOpt does them no harm.
  - file: pfl/fedopt.py
    where: {protocol: pfl, named: [fedopt, fedopt-ft], model: [cnn, gin]}
    replaces: fedopt
    keeps: [server_lr]
  - {file: pfl/fedbn.py, where: {protocol: pfl, method: fedbn, model: [cnn, gin]}, replaces: fedbn}
  - file: pfl/shared_norms.py
    where: {protocol: pfl, named: fedbn-ft, dataset: [cora, citeseer, pubmed, sst-2]}
    replaces: fedbn
  - {file: pfl/shared_norms.py, where: {protocol: pfl, named: fedbn, dataset: sst-2}, replaces: fedbn}
  - {file: pfl/fine_tuning.py, where: {protocol: pfl, method: ft}, replaces: ft}

  # The code fine-tunes with each method's own training, so these three do their own tuning.
  - &ditto
    file: pfl/ditto.py
    where: {protocol: pfl, method: ditto}
    replaces: ditto
    keeps: [lam, personal_lr]
  - <<: *ditto
    where: {protocol: pfl, named: [ditto-ft, ditto-fedbn-ft, ditto-fedopt-ft, ditto-fedbn-fedopt-ft]}
    absorbs: [ft]
    options: {tunes: true}
  - &pfedme
    file: pfl/pfedme.py
    where: {protocol: pfl, method: pfedme, model: gin}
    replaces: pfedme
    keeps: [lam, inner_steps]
  - <<: *pfedme
    where: {protocol: pfl, named: pfedme-ft, model: gin}
    absorbs: [ft]
    options: {tunes: true}
  - &fedem
    file: pfl/fedem.py
    where: {protocol: pfl, method: fedem}
    replaces: fedem
    keeps: [components]
  - <<: *fedem
    where: {protocol: pfl, named: [fedem-ft, fedem-fedbn-ft, fedem-fedopt-ft, fedem-fedbn-fedopt-ft]}
    absorbs: [ft]
    options: {tunes: true}
