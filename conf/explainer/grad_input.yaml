grad_input:
  _target_: chronolens.explain.attribution.GradientTimesInput
