pbone:
  _target_: chronolens.explain.pbone.PerturbOne
