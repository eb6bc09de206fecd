"""Late imports of the optional dependencies."""

from importlib import import_module
from types import ModuleType

_EXTRAS = {"matplotlib": "plot", "pandas": "pandas", "control": "control"}


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra `purpose` needs."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {package}, which the '{_EXTRAS[package]}' extra "
            f'installs: run `pip install ".[{_EXTRAS[package]}]"` in the '
            f"havok-sklearn checkout, or `pip install {package}`."
        ) from error
