# Your own table of events: CSV, TSV, space-separated text or Parquet.
defaults: [base/stream, _self_]

name: events
reader: {_target_: chronolens.data.readers.EventFile, _partial_: true}
path: ???
src: null  # a name, or a position from 0; null looks for the usual names
dst: null
time: null
features: null  # a column, or a list of them
node_features: null  # a file with an id and features in each row
bipartite: false  # true if source 1 and destination 1 are different nodes
date_format: null  # such as '%d/%m/%Y'
