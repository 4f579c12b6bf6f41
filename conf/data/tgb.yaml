# A link set of the Temporal Graph Benchmark, as unzipped: path=.../tgbl-wiki_edgelist_v2.csv
# With protocol=tgb, events are ranked among the negatives in the two .pkl files beside it.
defaults: [base/stream, base/event_file, base/node_file, _self_]

name: tgb
reader: {_target_: chronolens.data.readers.tgb.TgbFile, _partial_: true}
path: ???
features: true
