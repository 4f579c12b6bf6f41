self:
  _target_: chronolens.explain.own.OwnExplanation
