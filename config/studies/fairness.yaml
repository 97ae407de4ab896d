# pFL-Bench, Tables 3 and 7 to 9.
title: Fairness
track: personalisation
caption: How evenly the participants are served, at the round with the lowest validation loss.
runs_of: generalization

table:
  panels: [task]
  rows: [method]
  metrics:
    [uniform-accuracy, accuracy-std, bottom-decile-accuracy, macro-f1, uniform-loss, loss-std,
     worst-decile-loss]
