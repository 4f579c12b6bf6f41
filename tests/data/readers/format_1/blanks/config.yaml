seed: 0
compile: false
optimizer:
  lr: 0.001
  weight_decay: 0.0
  lr_decay: 1.0
negatives:
  per_positive: 1
  historical_share: 0.0
stages: {}
explainer: {}
explain:
  num_queries: 20
  max_candidates: null
  split: test
  every_n_epochs: null
  ranking: field
protocol:
  name: default
  split_by: time
  negatives_from: destinations
  check_negatives: true
  mean_over_blocks: false
  held_out_nodes: 0.0
  freeze_lookup: false
  mrr_queries: 10
trainer:
  accelerator: auto
  devices: 1
  precision: 32-true
  max_epochs: 1
  limit_train_batches: null
  log_every_n_steps: 50
  num_sanity_val_steps: 0
  enable_progress_bar: false
  enable_model_summary: false
callbacks:
  early_stopping:
    patience: 3
    min_delta: 0.0
logger:
  kind: csv
model:
  name: edgebank
  _target_: chronolens.models.edgebank.EdgeBank
  memory: 1.0
data:
  _target_: chronolens.data.links.LinkData
  task:
    _target_: chronolens.tasks.link_prediction.LinkPrediction
  batch_size: 200
  split:
  - 0.7
  - 0.15
  - 0.15
  shift: null
  shift_training: false
  landmarks: 0
  period: null
  name: events
  reader:
    _target_: chronolens.data.readers.EventFile
    _partial_: true
  path: /moved/blanks.txt
  src: null
  dst: null
  time: null
  features: null
  node_features: null
  bipartite: false
  date_format: null
experiment: []
