variants:
  - {file: atr/fedprox.py, where: {protocol: atr, method: fedprox}, replaces: fedprox, keeps: [mu]}
