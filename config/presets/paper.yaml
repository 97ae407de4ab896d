description: the published protocol
seeds: [0] # ATR-Bench reports one run a cell
mem_mb: 6000
runtime: 240
protocols:
  pfl: {seeds: [1, 2, 3]}
