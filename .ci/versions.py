"""Installs the project into a new environment, and runs a small selection of the tests there.

python .ci/versions.py lowest                 each dependency at the least version allowed
python .ci/versions.py lowest --keep-torch    the same with the present torch, to spare gigabytes
python .ci/versions.py pinned --python python3.13
"""

import argparse
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
# Between them they read files, train each kind of task, log, sweep, report and load old folders.
SMOKE = [
    "tests/training/test_python.py",
    "tests/training/test_options.py",
    "tests/training/test_faults.py",
    "tests/store/test_saved_formats.py",
    "tests/sweep/test_sweep.py::test_a_sweep_is_its_runs_made_singly",
    "tests/sweep/test_sweep.py::test_joblib_outlives_a_killed_job",
    "tests/models/test_rules.py",
    "tests/data",
    "tests/io",
]
EXTRAS = ("sweeps", "tensorboard")


def lowest(keep_torch: bool) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [line for name in EXTRAS for line in project["optional-dependencies"][name]]
    bounds = [re.match(r"([\w-]+)>=([\d.]+)", line) for line in project["dependencies"] + extras]
    return [f"{it[1]}=={it[2]}" for it in bounds if it and not (keep_torch and it[1] == "torch")]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("versions", choices=["lowest", "pinned"])
    parser.add_argument("tests", nargs="*", default=SMOKE, help="by default, a small selection")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--keep-torch", action="store_true")
    parser.add_argument("--venv", type=Path, help="a folder to keep the environment in")
    args = parser.parse_intermixed_args()
    if args.keep_torch and args.python != sys.executable:
        parser.error("--keep-torch needs the present Python")

    with TemporaryDirectory() as scratch:
        venv = (args.venv or Path(scratch)).absolute()
        python = venv / ("Scripts" if os.name == "nt" else "bin") / "python"
        subprocess.run([args.python, "-m", "venv", venv], check=True)
        if args.keep_torch:  # what is installed here comes first, and the rest is borrowed
            borrowed = Path(sysconfig.get_path("purelib", "venv", {"base": venv}), "borrowed.pth")
            borrowed.write_text(sysconfig.get_path("purelib"))
        versions = (
            lowest(args.keep_torch) if args.versions == "lowest" else ["-c", "constraints.txt"]
        )
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", *versions]
        wanted = ["--editable", f".[{','.join(EXTRAS)}]", "pytest", "hypothesis", "polars"]
        subprocess.run([*install, *wanted], cwd=ROOT, check=True)
        # Plugins that were borrowed may not fit this environment's pytest.
        bare = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        tests = subprocess.run([python, "-m", "pytest", "-q", *args.tests], cwd=ROOT, env=bare)
        sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
