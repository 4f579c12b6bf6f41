name: default
split_by: time  # ratios cut at quantiles of time, so that equal times never straddle a cut; or count
negatives_from: destinations  # or nodes
check_negatives: true  # a random negative is never a true event of its time
mean_over_blocks: false  # AP and AUC are pooled, or else averaged over blocks of 200 events
held_out_nodes: 0.0  # this share of nodes loses its training events
freeze_lookup: false  # model=edgebank sees only the events before the current block
mrr_queries: 1000  # test events ranked for MRR; null for all, 0 for none
