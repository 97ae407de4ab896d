description: the real datasets on a reduced budget, not the published protocol
seeds: [0, 1, 2]
base:
  train: {rounds: 25, epochs: 2}
protocols:
  pfl: {seeds: [1, 2]} # the studies give each dataset its budget
  reasoning: {seeds: [0, 1, 2]}
