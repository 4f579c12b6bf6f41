"""`python -m chronolens`, and `%run -m chronolens` in a notebook."""

from chronolens.cli.main import main

if __name__ == "__main__":
    main()
