# @package _global_
defaults:
  - override /model: tgat
  - override /explainer: [attention, pbone, pgexplainer, tgnnexplainer]
