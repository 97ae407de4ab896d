# Where the variants of ATR-Bench's methods and data apply (Tables 5, 6 and 10).
# If several entries replace the same component, the last one wins.
variants:
  - file: atr/fedprox.py
    where: {protocol: atr, method: fedprox}
    replaces: fedprox
    keeps: [mu]
  - file: atr/scaffold.py
    where: {protocol: atr, method: scaffold}
    replaces: scaffold
    keeps: [server_lr]
  - file: atr/moon.py
    where: {protocol: atr, method: moon}
    replaces: moon
    keeps: [mu, tau]
  - file: atr/fedrs.py
    where: {protocol: atr, method: fedrs}
    replaces: fedrs
    keeps: [alpha]
  - file: atr/feddyn.py
    where: {protocol: atr, method: feddyn}
    replaces: feddyn
  - file: atr/fedproto.py
    where: {protocol: atr, method: fedproto}
    replaces: fedproto
    keeps: [weight]
  - file: atr/fedproc.py
    where: {protocol: atr, method: fedproc}
    replaces: fedproc

  # The code's ResNets list each tensor under two names, which changes these two servers' steps.
  - file: atr/fednova.py
    where: {protocol: atr, method: fednova}
    replaces: fednova
  - file: atr/fednova.py
    where: {protocol: atr, method: fednova, model: [resnet-18, resnet-34, resnet-50]}
    replaces: fednova
    options: {twice: true}
  - file: atr/fedopt.py
    where: {protocol: atr, method: fedopt}
    replaces: fedopt
    keeps: [optimizer, server_lr, momentum]
  - file: atr/fedopt.py
    where: {protocol: atr, method: fedopt, model: [resnet-18, resnet-34, resnet-50]}
    replaces: fedopt
    keeps: [optimizer, server_lr, momentum]
    options: {from_mean: true}

  # Each order is the code's list of domains after its shuffle with seed 0.
  - file: atr/fedntd.py
    where: {protocol: atr, method: fedntd}
    replaces: fedntd
    keeps: [beta, tau]
  - file: atr/fedntd.py
    where: {protocol: atr, method: fedntd, dataset: digits}
    replaces: fedntd
    keeps: [beta, tau]
    options: {domain_order: [svhn, syn, usps, mnist]}
  - file: atr/fedntd.py
    where: {protocol: atr, method: fedntd, dataset: office-caltech}
    replaces: fedntd
    keeps: [beta, tau]
    options: {domain_order: [caltech, dslr, amazon, webcam]}
  - file: atr/fedntd.py
    where: {protocol: atr, method: fedntd, dataset: pacs}
    replaces: fedntd
    keeps: [beta, tau]
    options: {domain_order: [cartoon, sketch, art-painting, photo]}
  - file: atr/fedntd.py
    where: {protocol: atr, method: fedntd, dataset: office31}
    replaces: fedntd
    keeps: [beta, tau]
    options: {domain_order: [webcam, dslr, amazon]}

  # The code runs these five on data with domains only.
  - file: atr/afl.py
    where: {protocol: atr, method: afl, dataset: &domains [digits, office-caltech, pacs, office31]}
    replaces: afl
    keeps: [gamma]
  - file: atr/kd3a.py
    where: {protocol: atr, method: kd3a, dataset: *domains}
    replaces: kd3a
    keeps: [gate, smoothing]
  - file: atr/copa_dg.py
    where: {protocol: atr, method: copa-dg, dataset: *domains}
    replaces: copa-dg
  - file: atr/copa_da.py
    where: {protocol: atr, method: copa-da, dataset: *domains}
    replaces: copa-da
  - file: atr/fedga.py
    where: {protocol: atr, method: fedga, dataset: *domains}
    replaces: fedga
    keeps: [step]
  - file: atr/fedga.py
    where: {protocol: atr, method: fedga, dataset: pacs}
    replaces: fedga
    keeps: [step]
    options: {last_tenth: true}

  - file: atr/digits.py
    where: {protocol: atr, dataset: digits}
    keeps: [domains]
  - file: atr/pacs.py
    where: {protocol: atr, dataset: pacs}
    keeps: [domains, size]
