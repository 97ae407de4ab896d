title: Heart disease by hospital
base:
  protocol: pfl
  dataset:
    name: table
    path: hospitals # a folder with a file for each hospital
    columns: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
    label: num
    positive: [1, 2, 3, 4]
    categorical: [cp, restecg]
    ignore: [slope, ca, thal]
  model: linear
  train: {rounds: 100, lr: 0.05, batch_size: 32, sample_rate: 1, unseen: 0, patience: 10}
  keep_personal: true
grid:
  method: [isolated, fedavg, ditto, global-train]
  seed: [1, 2, 3]
table: {rows: [client], columns: [method], metrics: [auroc]}
