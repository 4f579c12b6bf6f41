seed: 0
compile: false
optimizer:
  lr: 0.001
  lr_decay: 1.0
  _target_: torch.optim.Adam
  weight_decay: 0.0
scheduler: {}
negatives:
  per_positive: 1
  historical_share: 0.0
stages: {}
explainer: {}
callbacks:
  early_stopping:
    patience: 3
    min_delta: 0.0
    monitor: null
    mode: null
logger:
  kind: csv
  csv:
    _target_: lightning.pytorch.loggers.CSVLogger
    name: csv
    version: ''
explain:
  num_queries: 500
  max_candidates: null
  removal: delete
  search_share: 0.03
  split: test
  every_n_epochs: null
  ranking: field
report:
  answers: false
  seconds: null
  nodes: 2000
  horizon: null
  examples: 8
  verb: linked to
  upload_answers: false
protocol:
  name: default
  split_by: time
  negatives_from: destinations
  check_negatives: true
  mean_over_blocks: false
  held_out_nodes: 0.0
  freeze_lookup: false
  new_nodes_apart: false
  stored_rivals: false
  rank_queries: auto
  val_rank_queries: auto
  mrr_queries: 1000
  sample_above: 250000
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
  strategy: null
  fast_dev_run: null
  overfit_batches: null
  limit_val_batches: null
  limit_test_batches: null
  profiler: null
  timeout_min: null
model:
  name: graphmixer
  _target_: chronolens.models.graphmixer.GraphMixer
  num_recent: 4
  width: 4
  num_layers: 2
  expansion: 4.0
  dropout: 0.1
data:
  _target_: chronolens.data.links.LinkData
  task:
    _target_: chronolens.tasks.links.module.LinkPrediction
  batch_size: 200
  split:
  - 0.7
  - 0.15
  - 0.15
  shift: null
  shift_training: false
  landmarks: 0
  period: null
  separator: null
  encoding: null
  header: null
  decimal: null
  sheet: null
  exclude: null
  date_format: null
  timezone: null
  skip_bad_rows: false
  max_row_mb: 4
  ids: tidy
  skip_ids: null
  id_separator: null
  node_features: /moved/data_nodes.parquet
  node_id: null
  node_exclude: null
  node_separator: null
  node_encoding: null
  node_header: null
  node_decimal: null
  node_sheet: null
  name: events
  reader:
    _target_: chronolens.data.readers.EventFile
    _partial_: true
  path: /moved/data.parquet
  src: null
  dst: null
  time: null
  features:
  - channel
  bipartite: null
experiment: []
