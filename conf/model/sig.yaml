# @package _global_
# The SIG paper's method, with an optimiser that converges in minutes.
defaults:
  - override /explainer: self

model:
  name: sig
  _target_: chronolens.models.sig.SIG
  num_recent: 50  # N
  num_hops: 1
  exclude_self: true  # a further hop does not lead back to the node itself
  window: null  # T, in the file's unit (seconds for dates); null for the time of 2,000 events
  key_events: 20  # a neighbour's z comes from this many of its last events; null for N, 0 for its x
  keep_ratio: 0.4
  width: 100  # of the heads' hidden layers and of a node's embedding
  event_width: 40  # d, of the time encoding and the mixer; null for the same as width
  limit_age: true  # ages beyond half the training span, which training seldom meets, look alike
  dropout: 0.1
  lambda_i: 1.0
  lambda_t: 0.5
  lambda_s: 0.5
  num_confounders: 10
  confounder_width: 64
  pair_evidence: false
  node_identity: true
  num_meetings: 0  # the pair's own last events, read beside each end's last N
  log_time: false  # encode log age by a few smooth waves, in place of the paper's cosines of age

stages:
  confounders:
    _target_: chronolens.tasks.links.confounders.Confounders
    size: ${model.num_confounders}
    width: ${model.confounder_width}
    num_recent: 10
    encoder_steps: 200
    num_links: 10000
    vade_steps: 300

callbacks:
  flat:  # validates within an epoch of 120,000 events or more, and stops once that is flat
    _target_: chronolens.callbacks.flat.StopWhenFlat
    every: 60000  # training events
    sample: 20000  # validation events
    checks: 3
    min_gain: 1.0e-3
    max_checks: 15  # or at the latest here, after 900,000 training events; null for no limit

optimizer:
  lr: 3.0e-3
  lr_decay: 0.6

trainer:
  max_epochs: 8
