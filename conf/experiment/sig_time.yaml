# @package _global_
# The SIG paper's table 2. Time per edge does not depend on the weights, so training is cut short.
defaults: [sig_paper, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: with/tgat_explained,with/tgn_explained,with/gm_ori,with/gm_50n,with/dida,with/sig
      data: reddit,lastfm
      trainer.max_epochs: 1
      trainer.limit_train_batches: 5
      explain.num_queries: 100
      explain.fidelity: false
      explain.search_share: 0
      protocol.sample_above: 2000
      protocol.rank_queries: 0
      protocol.val_rank_queries: 0
