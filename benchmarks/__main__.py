"""`python -m benchmarks [NAME ...]` runs those benchmarks, or all."""

import argparse
import importlib
import pkgutil

import benchmarks

_SUPPORT = ("__main__", "baselines", "plots", "support")
NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name not in _SUPPORT]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
names = parser.parse_args().names or NAMES
if unknown := [name for name in names if name not in NAMES]:
    parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(NAMES)}")
for name in names:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"## {name}\n\n{module.__doc__}\n", flush=True)
    module.main()
    print()
