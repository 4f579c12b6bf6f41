kind: wandb
project: chronolens
entity: null
mode: null  # online, offline or disabled; null is online if you are logged in, else offline
name: null  # the folder's
group: null  # in a sweep, the sweep's folder
tags: []
private: null  # true sends only figures and options that name nothing; null is true for your own data
pictures: null  # of explained predictions, with their ids and times; null is 8, or 0 if private
report: null  # whether to send report.html; null does unless private
log_model: false  # best.ckpt and what is needed to load it, as an artifact
