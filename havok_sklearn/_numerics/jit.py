"""Compilation on first use, with a cache on disk that never runs old or damaged code.

numba alone trusts its cache while a function's own file is unchanged, even if a
function that it calls has changed, and pip leaves that cache behind on an upgrade.
"""

import gc
import gzip
import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, compiler_machinery, lowering, typed_passes
from numba.core.serialize import dumps

from .memo import Function

_PREFIX = "havok_sklearn-"


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def _source_digest() -> str | None:
    """Return a digest of the package's source, or None where that can't be read."""
    paths = sorted(Path(__file__).parents[1].rglob("[!.]*.py"))
    with suppress(OSError):
        return _digest(b"\0".join(map(Path.read_bytes, paths))) if paths else None
    return None


# Taken on import: by the time of the first call, the files may be another version's.
_SOURCE = _source_digest()


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Return ``numba.njit`` with our defaults and our cache; `options` go to numba."""
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", **options}

    def decorate(function: Any) -> Any:
        dispatcher = numba.njit(**settings)(function)
        if dispatcher is not function:  # which it is with NUMBA_DISABLE_JIT
            dispatcher._cache = _Cache(function) if _SOURCE else caching.NullCache()
            dispatcher.compile = _without_collection()(dispatcher.compile)
        return dispatcher

    return decorate


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector, which would take a fifth of the compiler's time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class CompactCompiler(compiler.Compiler):
    """A ``pipeline_class`` that has LLVM optimise for size, in about half the time.

    It suits code whose loops are short, or vectorised by hand.
    """

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_CompactPass if step is typed_passes.NativeLowering else step, name)
            for step, name in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class _CompactLowering(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _CompactPass(typed_passes.NativeLowering):
    _name = f"{__name__}.compact_lowering"
    lowering_class = _CompactLowering


class _Cache(caching.NullCache):
    """The compiled forms of one function, a file for each. Any failure is only a miss.

    numba picks the folder: beside the source, or else in the user's cache folder. Where
    it can write to neither, each process compiles. gzip's checksum shows up a damaged
    file, whose machine code would crash the process.
    """

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        with suppress(Exception):
            impl, path = self._locate(sig, target_context.codegen())
            stored_sig, code = pickle.loads(gzip.decompress(path.read_bytes()))
            return impl.rebuild(target_context, code) if stored_sig == sig else None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(Exception):
            impl, path = self._locate(sig, cres.codegen)
            if impl.check_cachable(cres):
                path.write_bytes(gzip.compress(dumps((sig, impl.reduce(cres))), 1))
            # Delete the files of other sources, also those under numba's own names.
            module = impl.filename_base.partition(".")[0]
            for file in path.parent.glob("*.nb[ic]"):
                ours = file.name.startswith((_PREFIX, f"{module}."))
                if ours and not file.name.startswith(f"{_PREFIX}{_SOURCE}."):
                    file.unlink(missing_ok=True)

    def _locate(self, sig: Any, codegen: Any) -> tuple[Any, Path]:
        """Return numba's serialiser, and the file for a signature on this processor."""
        impl = caching.CompileResultCacheImpl(self._function)
        key = _digest(repr((sig, codegen.magic_tuple(), numba.__version__)).encode())
        name = f"{_PREFIX}{_SOURCE}.{impl.filename_base}.{key}.nbc"
        return impl, Path(impl.locator.get_cache_path(), name)
