"""python train.py model=sig data=uci"""

import sys

from chronolens.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
