# For `snakemake --sdm conda`, which builds it from a copy in another folder. So its paths start at
# a variable that the workflow sets. To make an environment yourself, use fedcore.yaml.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint "${FEDCORE_PROJECT}/envs/constraints.txt"
      - --editable "${FEDCORE_PROJECT}[all]"
