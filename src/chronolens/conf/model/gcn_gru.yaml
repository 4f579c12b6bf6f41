# @package _global_
defaults:
  - override /explainer: [lrp, saliency, grad_input]

model:
  name: gcn_gru
  _target_: chronolens.models.gcn_gru.GCNGRU
  window: null  # snapshots or steps that it reads; null takes data.window, or 4 on a stream
  width: null  # null: 64 for links, 32 for a signal
  head_width: 64
  num_layers: 2  # graph convolutions
  skip: null  # a node's own input also goes to the GRU; null: unless nodes are one-hot
  pair_product: true  # a link's head also gets the product of its ends; the paper has false
  softmax: false  # as the last convolution's activation, as the paper has it for signals
  dropout: null  # on the inputs; null: 0.5 for one-hot nodes, and none for features
  num_recent: 50  # an event explainer scores this many of each end's last events

optimizer:
  lr: 1.0e-2
  lr_decay: 0.95

trainer:
  max_epochs: 40

callbacks:
  early_stopping:
    patience: 10
