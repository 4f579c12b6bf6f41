# @package _global_
# SIG as the paper has it, with none of our short cuts.
model:
  event_width: null
  limit_age: false
  key_events: null
