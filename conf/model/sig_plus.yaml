# @package _global_
# Tally scores everyone, and SIG with pair evidence corrects its shortlist. One configuration
# serves all data.
defaults: [sig, _self_]

model:
  name: sig_plus
  _target_: chronolens.models.sig.ranker.RankingSIG
  num_recent: 48
  width: 48
  event_width: null
  dropout: 0.0
  pair_evidence: true
  node_identity: false
  num_meetings: 10
  log_time: true
  shortlist: 100  # SIG scores the destinations to which Tally gives a chance above 1 in this many
  events_per_epoch: 8000  # drawn from the training split, each at most three times

stages:
  tally:
    _target_: chronolens.tasks.links.first_stage.FirstStage
    steps: null  # as many as model=tally takes: 400 to 640, or fewer on a short file
    clock: auto  # these two are stages.patterns of model=tally
    taste: auto

optimizer:
  lr: 3.0e-3
  lr_decay: 0.4

negatives:
  per_positive: 4
  historical_share: 0.08

callbacks:
  flat: null

trainer:
  max_epochs: 3
