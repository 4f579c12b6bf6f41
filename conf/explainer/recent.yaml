recent:
  _target_: chronolens.explain.controls.Recent
