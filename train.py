"""python train.py model=sig data=uci"""

import sys

from chronolens.run.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
