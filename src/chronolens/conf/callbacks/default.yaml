early_stopping:  # arguments of Lightning's EarlyStopping; the task names the figure
  patience: 3
  min_delta: 0.0
