# Your own readings on a graph: a table, or a .npy or .npz array of steps x nodes (x channels).
defaults: [base/signals, _self_]

name: signals
reader: {_target_: chronolens.data.readers.signal_file.SignalFile, _partial_: true}
path: ???
graph: ???  # an edge list, or a square matrix
time: null  # a column's name, or its position from 0; null looks for the usual names
node: null  # likewise, where each row holds one node at one time
header: null  # whether the first row holds node ids; needed only where it could be readings
missing: null  # a number that stands for a missing reading, such as 0
date_format: null  # such as '%d/%m/%Y'
weight: null  # the edge list's column of weights; null looks for one called weight
