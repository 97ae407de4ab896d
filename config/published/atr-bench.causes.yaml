# Why a cell of atr-bench.csv may differ from ours. "The code" is the paper's published code.
# confirmed: read in that code or computed. inferred: its effect on these cells is a hypothesis.
# `comparable: false` marks cells that hold another quantity, or whose setting is not known.
causes:
  - where: {dataset: digits}
    status: confirmed
    comparable: false
    text: The code reads SVHN's channels as rows, which leaves a distorted strip of each image.
    replayed_by: atr/digits.py
  - where: {table: 6, dataset: pacs}
    status: inferred
    comparable: false
    text: The code's PACS test lists include training images; ours do not.
    replayed_by: atr/pacs.py
  - where: {metric: contribution-match}
    status: confirmed
    comparable: false
    text: It varies too much to compare. On MNIST, FedAvg has 0.602 and its repeat as FedDyn 0.059.
  - where: {attack: random-noise}
    status: confirmed
    comparable: false
    text: The paper gives no scale for the noise, and the code sends the initial model in its place.
    replayed_by: atr/random_noise.py
  - where: {metric: performance-deviation}
    status: confirmed
    general: true
    text: The published value is the variance over 100, so ours is converted to that.
  - where: {table: 7}
    status: confirmed
    general: true
    text: The clients run FedProx, whose μ is a hundredth of the stated one in the code.
    replayed_by: atr/fedprox.py
  - where: {table: 8}
    status: inferred
    general: true
    text: The paper does not give this table's Υ. We take 0.2, as its launch scripts have.

  - where: {table: 5, dataset: fashion-mnist, method: fedavg, beta: [0.3, 0.1], metric: accuracy}
    status: inferred
    text: The row has 83.82 at β = 0.3 and 90.15 at β = 0.1, against the trend of the other rows.
  - where: {table: 5, dataset: mnist, method: [fedavg, fedprox, feddyn], metric: accuracy}
    status: inferred
    text: >
      Chance. The code makes these three rows nearly one method, and they lie up to 0.33 apart, which
      is more than the tolerance.
  - where: {table: 5, dataset: mnist, method: fednova, beta: 0.1, metric: accuracy}
    status: inferred
    text: At the strongest skew, this is the highest accuracy on MNIST; it may be a misprint.
  - where: {dataset: office-caltech, method: [scaffold, fedntd], metric: performance-deviation}
    status: confirmed
    text: The row's own accuracies give 2.83 for SCAFFOLD and 0.03 for FedNTD.
  - where: {table: 7, dataset: [mnist, usps], method: bulyan, attack: pair-flipping}
    status: inferred
    text: One pair of numbers stands for both MNIST at β = 0.3 and USPS at β = 0.5.
  - where:
      {table: 8, dataset: usps, method: [trim-median, foolsgold], beta: 0.3,
       attack: semantic-backdoor}
    status: inferred
    text: One pair of numbers stands for both Trim Median and FoolsGold.
  - where: {table: 8, dataset: usps, method: fltrust, beta: 0.3}
    status: inferred
    text: One pair of numbers stands for both attacks.

  - where: {method: fedprox, table: [5, 6, 10]}
    status: confirmed
    text: A further factor of 0.01 in the code makes FedProx's μ 0.0001.
    replayed_by: atr/fedprox.py
  - where: {method: scaffold}
    status: confirmed
    text: The code's SCAFFOLD clips gradients, has no weight decay, and steps BatchNorm statistics too.
    replayed_by: atr/scaffold.py
  - where: {method: fednova, dataset: cifar-100}
    status: inferred
    text: >
      The code's FedNova also rescales BatchNorm statistics, and takes each step twice on a ResNet.
    replayed_by: atr/fednova.py
  - where: {method: moon}
    status: confirmed
    text: >
      In the first round the code contrasts MOON's features with a random network's. Its frozen
      models stay in training mode.
    replayed_by: atr/moon.py
  - where: {method: fedrs}
    status: confirmed
    text: >
      The code uses FedRS's smooth factors, can apply them to other classes than their own, and does
      not train the head's bias.
    replayed_by: atr/fedrs.py
  - where: {method: feddyn}
    status: confirmed
    text: No gradient of FedDyn's penalty reaches the client in the code, so this is FedAvg.
    replayed_by: atr/feddyn.py
  - where: {method: fedopt}
    status: confirmed
    text: >
      The code's FedOpt weights all clients alike, where ours weights them by size. On a ResNet its
      server steps from the clients' mean, and not from the global model.
    replayed_by: atr/fedopt.py
  - where: {method: fedproto}
    status: confirmed
    text: The code averages each prototype down to one number.
    replayed_by: atr/fedproto.py
  - where: {method: fedntd, table: [5, 6]}
    status: confirmed
    text: The code's FedNTD trains one client only, whose classes or domain bound the accuracy.
    replayed_by: atr/fedntd.py
  - where: {method: fedntd, table: 10}
    status: inferred
    text: This row resembles FedAvg's, unlike FedNTD in Tables 5 and 6, and may be from other code.
  - where: {method: fedproc}
    status: confirmed
    text: >
      The code's FedProc has no loss in the first round and a slightly steeper schedule, and does
      not scale its features to unit length.
    replayed_by: atr/fedproc.py
  - where: {method: afl}
    status: confirmed
    text: The code resets AFL's weights in each round, which leaves a nearly uniform average.
    replayed_by: atr/afl.py
  - where: {method: kd3a}
    status: confirmed
    text: >
      The code gives KD3A's target model a larger weight, and trains it for ten epochs a round. The
      sources vote in training mode, which moves their BatchNorm statistics.
    replayed_by: atr/kd3a.py
  - where: {method: copa-*}
    status: confirmed
    text: The code averages COPA's heads and does not use its pseudo-labels. Ours is approximate.
    replayed_by: [atr/copa_dg.py, atr/copa_da.py]
  - where: {method: fedga}
    status: confirmed
    text: >
      The code's FedGA trains FedProx clients, takes its gaps on test data with the other sign, and
      shuffles its weights.
    replayed_by: atr/fedga.py

  - where: {method: [multi-krum, bulyan, trim-median]}
    status: confirmed
    text: The code adds server momentum of 0.9 to this rule, and applies the step to other weights.
    replayed_by: [atr/multi_krum.py, atr/bulyan.py, atr/trim_median.py]
  - where: {method: [multi-krum, bulyan]}
    status: confirmed
    text: The code assumes one attacker, whatever their number, and sums unsquared distances.
    replayed_by: [atr/multi_krum.py, atr/bulyan.py]
  - where: {method: multi-krum}
    status: confirmed
    text: The code exchanges the scores of a round's first two clients.
    replayed_by: atr/multi_krum.py
  - where: {method: bulyan}
    status: confirmed
    text: The code's last step averages five values, where the definition has six.
    replayed_by: atr/bulyan.py
  - where: {method: trim-median}
    status: confirmed
    text: The code averages the five values nearest the median; ours is the trimmed mean.
    replayed_by: atr/trim_median.py
  - where: {method: foolsgold}
    status: confirmed
    text: >
      The code's FoolsGold compares ten coordinates only, mixes the clients' histories, and sums
      updates of unit norm.
    replayed_by: atr/foolsgold.py
  - where: {method: dnc}
    status: confirmed
    text: The code's DnC scales updates to unit norm, and samples 10,000 coordinates, not 1,000.
    replayed_by: atr/dnc.py
  - where: {method: fltrust}
    status: confirmed
    text: >
      The code's server trains for 20 epochs, where ours takes as many steps as a client. It also
      augments and normalises its images otherwise than the clients do.
    replayed_by: atr/fltrust.py
  - where: {method: fltrust, table: 7, dataset: [mnist, usps]}
    status: inferred
    text: SVHN says little about this task; several cells equal the share of one class.
  - where: {method: fltrust, table: 8, dataset: mnist}
    status: inferred
    text: These runs seem to have had USPS on the server; ours have SVHN.
    replayed_by: atr/fltrust.py
  - where: {method: sageflow}
    status: confirmed
    text: In the code, Sageflow gives all clients one and the same score, which leaves a plain mean.
    replayed_by: atr/sageflow.py
  - where: {method: rlr}
    status: confirmed
    text: The code's RLR pairs the clients with their weights at random.
    replayed_by: atr/rlr.py
  - where: {method: crfl}
    status: confirmed
    text: The code's CRFL starts with a lower bound, and scores one noisy model, where ours votes.
    replayed_by: atr/crfl.py

  - where: {attack: min-sum}
    status: confirmed
    text: The code sends Min-Sum's vector as a model, not as an update, which is a far larger step.
    replayed_by: atr/min_sum.py
  - where: {attack: [backdoor, semantic-backdoor]}
    status: confirmed
    text: The code freezes one augmented copy of the attackers' images; ours augments in each epoch.
    replayed_by: [atr/backdoor.py, atr/semantic_backdoor.py]
  - where: {table: 8, dataset: usps, method: crfl, beta: 0.5, attack: backdoor,
            metric: attack-success-rate}
    status: confirmed
    text: >
      Whether the backdoor takes hold depends on the random draws. With the code's initial weights,
      crops and poisoned images, we get 55.28 (examples/atr_draws.yaml).
  - where: {table: 8, dataset: usps, method: sageflow, beta: 0.5, attack: backdoor,
            metric: attack-success-rate}
    status: confirmed
    text: >
      Whether the backdoor takes hold depends on the random draws. With the code's initial weights,
      crops and poisoned images, we get 56.44 (examples/atr_draws.yaml).
  - where: {table: 7, dataset: usps, method: trim-median, beta: 0.5, byzantine_ratio: 0.4,
            attack: random-noise}
    status: inferred
    text: >
      The published accuracy is the share of one class, so that run collapsed. This rule's three
      other cells for the attack on USPS have 94.80 or more.
  - where: {table: 7, dataset: usps, method: rfa, beta: 0.5, byzantine_ratio: 0.4,
            attack: pair-flipping}
    status: inferred
    text: >
      With the code's μ and initial weights, we get an accuracy of 96.53 (examples/atr_draws.yaml).
      The rest may be chance, as the code does not seed its label flips.
  - where: {table: 8, dataset: usps, method: rfa, beta: 0.5, attack: backdoor}
    status: inferred
    text: >
      Both numbers also stand under the semantic backdoor at β = 0.3, and seem to belong there:
      9.87 % of the test images are of the target class, so an accurate model cannot score 2.28.
