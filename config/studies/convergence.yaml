# pFL-Bench, Tables 12, 14, 16, 17 and 19.
title: Convergence
track: cost
caption: When each method is at its best, and when it stops. Isolated's are means over its clients.
runs_of: generalization

table:
  panels: [task]
  rows: [method]
  metrics: [uniform-accuracy, uniform-loss, best-round, convergence-round, stopped-early]

figures:
  rounds:
    kind: scatter
    caption: Accuracy against the round in which the run stopped.
    compare: method
    against: convergence-round
    panels: [task]
