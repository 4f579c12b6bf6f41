"""`make demo`: the default model and each paper's model, in one process that imports torch once."""

import shlex

from chronolens.cli.main import main

MAIL = (
    "data=events data.path=docs/examples/messages.csv data.time=sent_at \"report.verb='wrote to'\""
)
COMMANDS = (
    MAIL,
    f"model=sig {MAIL} model.num_recent=10 trainer.max_epochs=4 report.answers=false",
    "model=gcn_gru data=road data.steps=6 trainer.max_epochs=5",
)

for command in COMMANDS:
    print(f"\n$ python train.py {command} logger=csv\n", flush=True)
    main(["train", *shlex.split(command), "logger=csv", "trainer.enable_progress_bar=false"])
