# @package _global_
# The SIG paper's own settings (appendices E.2 and E.3). Each of its tables and figures starts here.
defaults:
  - override /model: paper/sig
  - override /protocol: sig_paper
  - override /optimizer: adam
  - override /explain: full

data:
  batch_size: 600
optimizer:
  lr: 1.0e-4
  weight_decay: 1.0e-6
  lr_decay: 1.0
negatives:
  per_positive: 5
  historical_share: 0.0
trainer:
  max_epochs: 300
callbacks:
  flat: null
  early_stopping:
    patience: 5
explain:
  removal: mask
hydra:
  job:
    name: sig_paper  # so that model=sig, chosen later, is still the paper's
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${model.name}_${hydra:runtime.choices.data}
