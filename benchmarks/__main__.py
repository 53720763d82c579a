"""Regenerate every table of the manual: `python -m benchmarks [--quick] [SUBJECT ...]`."""

import argparse
import runpy
import sys
from pathlib import Path

FOLDER = Path(__file__).parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help="a folder of benchmarks/; by default all")
parser.add_argument("--quick", action="store_true", help="only show that the scripts work")
options = parser.parse_args()

for script in sorted(FOLDER.glob("*/*.py")):
    is_chosen = script.parent.name in options.subjects or not options.subjects
    if is_chosen and "harness.run(" in script.read_text("utf-8"):
        module = f"benchmarks.{script.parent.name}.{script.stem}"
        print(f"== {module}", flush=True)
        sys.argv = [module, "--quick"] if options.quick else [module]
        runpy.run_module(module, run_name="__main__", alter_sys=True)
