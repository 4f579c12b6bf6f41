saliency:
  _target_: chronolens.explain.attribution.Saliency
