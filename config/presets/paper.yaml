description: the published protocol
seeds: [0] # ATR-Bench reports one run a cell
protocols:
  pfl: {seeds: [1, 2, 3]}
  reasoning: {seeds: [0, 1, 2]}
