"""The cases of all modules here. Each takes a scale, checks its answer and returns its figures."""

from importlib import import_module
from pkgutil import iter_modules

CASES = {
    name: case
    for module in iter_modules(__path__)
    for name, case in import_module(f"{__name__}.{module.name}").CASES.items()
}
