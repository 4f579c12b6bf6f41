# @package _global_
# SIG with pair evidence and without node identity: one configuration for all data.
defaults: [sig, _self_]

model:
  name: sig_plus
  _target_: chronolens.models.sig.SIG
  num_recent: 48
  width: 48
  dropout: 0.0
  pair_evidence: true
  node_identity: false
  num_meetings: 10
  log_time: true

optimizer:
  lr: 3.0e-3
  lr_decay: 0.4

negatives:
  historical_share: 0.02

trainer:
  max_epochs: 3
