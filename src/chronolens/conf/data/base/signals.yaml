# @package data
_target_: chronolens.data.signals.SignalData
task:
  _target_: chronolens.tasks.signals.module.NodeRegression
batch_size: 16  # windows, each with every node
split: [0.7, 0.1, 0.2]  # ratios or counts of steps; or the two steps where validation and testing start
horizon: 1  # how many steps ahead to forecast
target: 0  # the channel to forecast: a name, or a position from 0
window: 4  # the steps that gcn_gru reads, unless model.window is set
