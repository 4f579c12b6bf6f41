kind: wandb
project: chronolens
entity: null
mode: null  # online if you are logged in, else offline
