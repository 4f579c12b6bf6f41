# @package _global_
defaults:
  - override /model: tgn
  - override /explainer: [attention, pbone, pgexplainer, tgnnexplainer]
