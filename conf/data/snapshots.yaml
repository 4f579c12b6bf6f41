# Your own edge list with a column of snapshots, or any events with data.period.
defaults: [base/snapshots, base/event_file, base/node_file, _self_]

name: snapshots
reader: {_target_: chronolens.data.readers.EventFile, _partial_: true}
path: ???
src: null  # a name, or a position from 0; null looks for the usual names
dst: null
time: null  # likewise; a list, such as [date, time], is joined
weight: null  # a column of edge weights; without, each row weighs 1
features: null  # a column, or a list of them, for the models that read events
bipartite: null  # true if source 1 and destination 1 are different nodes; null decides by the file
