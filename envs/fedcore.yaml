# From the project's root: conda env create --file envs/fedcore.yaml
name: fedcore
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable ..[all]
