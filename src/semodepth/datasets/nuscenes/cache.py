"""Arrays derived from large files, kept in the user's cache folder and shared between processes by memory mapping."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from semodepth.io.atomic import atomic_path

LAYOUT = 1  # of the cached arrays; raising it makes old entries stale
WORTH_CACHING_BYTES = 32 << 20  # smaller tables parse in a tenth of a second

log = logging.getLogger(__name__)


class CachedArrays:
    """What `join(folder)` returns, computed again only when one of the tables has changed."""

    def __init__(self, join: Callable[[Path], dict[str, np.ndarray]], folder: Path, tables: Sequence[str]) -> None:
        self._entry: Path | None = None
        stats = [path.stat() for table in tables if (path := folder / f"{table}.json").is_file()]
        if sum(stat.st_size for stat in stats) < WORTH_CACHING_BYTES:
            self._arrays = join(folder)
            return
        # ctime too, since copying and unpacking can put back a file's modification time
        state = LAYOUT, [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        entry = _cache_folder() / _digest((folder.resolve(), join.__name__)) / _digest(state)
        try:
            self._arrays = _mapped(entry) if _is_whole(entry) else _mapped(_fill(entry, lambda: join(folder)))
            self._entry = entry
        except OSError as error:
            log.warning(f"Cannot keep an index in {entry} ({error}). Set XDG_CACHE_HOME to open {folder} faster.")
            self._arrays = join(folder)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __getstate__(self) -> tuple[Path | dict[str, np.ndarray]]:
        return (self._entry or self._arrays,)  # a worker maps the same files instead of receiving a copy

    def __setstate__(self, state: tuple[Path | dict[str, np.ndarray]]) -> None:
        (kept,) = state
        self._entry, self._arrays = (kept, _mapped(kept)) if isinstance(kept, Path) else (None, kept)


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "semodepth" / "tables"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _mapped(entry: Path) -> dict[str, np.ndarray]:
    names = (entry / "contents").read_text().split()
    return {name: np.asarray(np.load(entry / f"{name}.npy", mmap_mode="r")) for name in names}


def _is_whole(entry: Path) -> bool:
    try:
        return bool(_mapped(entry))
    except (OSError, ValueError, EOFError):
        return False


def _fill(entry: Path, join: Callable[[], dict[str, np.ndarray]]) -> Path:
    entry.parent.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.parent.with_suffix(".lock")):  # the ranks of one job index once between them
        if not _is_whole(entry):
            log.info("Indexing the tables. This is done once.")
            arrays = join()
            shutil.rmtree(entry.parent, ignore_errors=True)  # entries for earlier states of these tables
            with atomic_path(entry) as partial:
                partial.mkdir()
                for name, array in arrays.items():
                    np.save(partial / f"{name}.npy", array)
                (partial / "contents").write_text("\n".join(arrays))
    return entry
