num_queries: 500  # true events, each with its random negative; null for all
max_candidates: null  # only this many of a query's latest events are scored, or relevances kept
split: test  # or val, to choose between explainers
every_n_epochs: null  # also explain validation queries during training
ranking: field  # relevance removes the top of each target's inputs; graph: of all targets' at once
