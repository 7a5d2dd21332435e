import argparse
import importlib
import pkgutil
from pathlib import Path

import benchmarks

NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if not module.name.startswith("_") and module.name != "common"
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)} (all)")
parser.add_argument("--data", type=Path, help="folder of real data sets; see docs/benchmarks.md")
parser.add_argument("--quick", action="store_true", help="few repetitions and small inputs")

if __name__ == "__main__":
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"unknown benchmark {', '.join(sorted(unknown))}")
    for name in options.names or NAMES:
        try:
            module = importlib.import_module(f"benchmarks.{name}")
        except ModuleNotFoundError as error:
            print(f"\nSkipped {name}: it needs {error.name}.")
        else:
            module.run(options.data, options.quick)
