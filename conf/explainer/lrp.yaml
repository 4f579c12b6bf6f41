lrp:
  _target_: chronolens.explain.lrp.DGExplainer
  epsilon: 1.0e-4
