# @package _global_
# SIG with the paper's own explanation. It is a model, so that choosing another undoes that.
defaults:
  - /model/sig
  - /experiment/as_published/sig
  - override /explainer: sig_paper
