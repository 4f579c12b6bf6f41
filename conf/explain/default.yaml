num_queries: 100  # true events, each with its random negative; null for all
max_candidates: null  # only this many of a query's latest events are scored, or relevances kept
removal: delete  # as if the file never held the event; mask: no older event takes its place
fidelity: false  # also measure the SIG paper's curves: fidelity@s, agreement@s and aufsc
search_share: 0.0  # of num_queries, the links on which a greedy search sets the ceiling
split: test  # or val, to choose between explainers
every_n_epochs: null  # also explain validation queries during training
ranking: field  # relevance removes the top of each target's inputs; graph: of all targets' at once
picture: false  # save one prediction's graph, coloured by its scores, as explanation.png
