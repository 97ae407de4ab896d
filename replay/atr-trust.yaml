# Where ATR-Bench's code departs from the rules and attacks of Tables 7 and 8.
# docs/replay.md explains the keys. RFA and the two label flips follow their definitions.
variants:
  - {file: atr/multi_krum.py, where: {protocol: atr, aggregator: multi-krum}}
  - {file: atr/bulyan.py, where: {protocol: atr, aggregator: bulyan}}
  - {file: atr/trim_median.py, where: {protocol: atr, aggregator: trimmed-mean}}
  - {file: atr/foolsgold.py, where: {protocol: atr, aggregator: foolsgold}}
  - {file: atr/dnc.py, where: {protocol: atr, aggregator: dnc}}
  - {file: atr/sageflow.py, where: {protocol: atr, aggregator: sageflow}}
  - {file: atr/rlr.py, where: {protocol: atr, aggregator: rlr}}
  - {file: atr/crfl.py, where: {protocol: atr, aggregator: crfl}}
  - {file: atr/fltrust.py, where: {protocol: atr, aggregator: fltrust}, keeps: [proxy, samples]}
  # The paper does not say so, but the authors' old scripts for Table 8 give the server USPS here.
  - file: atr/fltrust.py
    where:
      {protocol: atr, aggregator: fltrust, dataset: mnist, attack: [backdoor, semantic-backdoor]}
    keeps: [samples]
    options: {proxy: usps}

  - {file: atr/random_noise.py, where: {protocol: atr, attack: random-noise}, keeps: [ratio]}
  - {file: atr/min_sum.py, where: {protocol: atr, attack: min-sum}, keeps: [ratio]}
  - {file: atr/backdoor.py, where: {protocol: atr, attack: backdoor}, keeps: [ratio]}
  - file: atr/semantic_backdoor.py
    where: {protocol: atr, attack: semantic-backdoor}
    keeps: [ratio]
