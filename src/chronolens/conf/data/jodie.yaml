# Your own file in JODIE's layout: user, item, time, state label, features.
defaults: [base/stream, _self_]

name: jodie
reader: {_target_: chronolens.data.readers.JodieFile, _partial_: true}
path: ???
features: true
node_features: null
