"""`python -m chronolens`, and `%run -m chronolens` in a notebook."""

import sys
from pathlib import Path

from chronolens.cli.main import main

if __name__ == "__main__":
    if Path("run.json").exists():  # Python would import from this run folder before anywhere else
        sys.path[:] = [place for place in sys.path if Path(place).resolve() != Path.cwd()]
    main()
