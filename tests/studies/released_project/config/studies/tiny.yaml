title: Small
base: {dataset: optdigits, train: {rounds: 2, epochs: 1}}
grid: {method: [fedavg, fedprox], seed: [0]}
table: {rows: [method]}
