attention:
  _target_: chronolens.explain.attention.Attention
