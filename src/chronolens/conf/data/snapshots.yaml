# Your own edge list with a column of snapshots, or any events with data.period.
defaults: [base/snapshots, _self_]

name: snapshots
reader: {_target_: chronolens.data.readers.EventFile, _partial_: true}
path: ???
src: null  # a name, or a position from 0; null looks for the usual names
dst: null
time: null
weight: null  # a column of edge weights; without, each row weighs 1
features: null  # a column, or a list of them, for the models that read events
node_features: null  # a file with an id and features in each row
bipartite: false  # true if source 1 and destination 1 are different nodes
date_format: null  # such as '%d/%m/%Y'
