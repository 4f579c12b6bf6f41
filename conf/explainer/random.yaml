random:
  _target_: chronolens.explain.controls.Random
