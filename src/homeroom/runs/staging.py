"""The staging folder, in which a run is built, with its checkpoint."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from homeroom.errors import HomeroomError
from homeroom.federation.progress import Progress
from homeroom.runs import archive, manifest, migrations
from homeroom.runs.manifest import Manifest, read_manifest
from homeroom.runs.run import unfinished
from homeroom.storage import is_taken, move_folder, new_folder, writing

_CHECKPOINT = "checkpoint.safetensors"
_PARTS = (manifest.FILE_NAME, _CHECKPOINT, "rooms", "shared", "unprotected")


class Staging:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = unfinished(out)

    def check(self, *, resume: bool, overwrite: bool) -> None:
        """Refuse, before any work, to lose an earlier run or anything that is not a run."""
        for folder in (self.out, self.folder):
            if is_taken(folder) and not (folder / manifest.FILE_NAME).is_file():
                raise HomeroomError(f"{folder} exists and is not a run. Choose another --out.")
        if is_taken(self.folder) and not (resume or overwrite):
            raise HomeroomError(
                f"{self.folder} holds an unfinished run. Add --resume to go on, or --overwrite to start again."
            )
        if is_taken(self.out) and not (resume or overwrite):
            raise HomeroomError(f"{self.out} already holds a run. Choose another --out, or add --overwrite.")
        replaced = is_taken(self.out) and (overwrite or is_taken(self.folder))
        for entry in sorted(self.out.iterdir()) if replaced else ():
            if entry.name not in _PARTS and not entry.name.startswith((".run.json.", ".DS_Store")):
                raise HomeroomError(f"{entry} would be deleted with the earlier run. Move it, or choose another --out.")

    def is_finished(self, wanted: Manifest) -> bool:
        """Whether the run to be resumed is already whole."""
        if is_taken(self.folder) or not is_taken(self.out):
            return False
        _require_same(self.out, wanted)
        return True

    def open(self, wanted: Manifest, *, resume: bool) -> tuple[Manifest, Progress | None]:
        """The run to work on, and how far it had come."""
        if not (resume and is_taken(self.folder)):
            with new_folder(self.folder, replace=True) as draft:
                wanted.write(draft)
            return wanted, None
        found = _require_same(self.folder, wanted)
        path = self.folder / _CHECKPOINT
        mend = "Use --overwrite to start again."
        return found, archive.load(path, Progress, mend, migrations.checkpoint) if path.exists() else None

    def checkpoint(self, progress: Progress) -> None:
        archive.save(self.folder / _CHECKPOINT, progress)

    @contextmanager
    def checkpoints(self) -> Iterator[Callable[[Progress], None]]:
        """Yields a `checkpoint` that writes while the next step is computed, and first waits for the one before."""
        with ThreadPoolExecutor(1) as writer:
            last = writer.submit(lambda: None)

            def begin(progress: Progress) -> None:
                nonlocal last
                last.result()
                last = writer.submit(self.checkpoint, progress)

            yield begin
            last.result()

    def finish(self, finished: Manifest) -> None:
        finished.write(self.folder)
        with writing(self.out):
            for draft in self.folder.rglob(".*"):  # files that a crash cut short
                draft.unlink()
            move_folder(self.folder, self.out.resolve())
            (self.out / _CHECKPOINT).unlink(missing_ok=True)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _require_same(folder: Path, wanted: Manifest) -> Manifest:
    found = read_manifest(folder)
    training = migrations.resumable(wanted.settings.training, found.format)
    wanted = wanted.model_copy(update={"settings": wanted.settings.model_copy(update={"training": training})})
    # The cap may have been raised meanwhile, to let the run go on.
    options = [
        (m.protection, m.settings.training, m.settings.privacy.model_dump(exclude={"yearly_cap"}))
        for m in (found, wanted)
    ]
    if options[0] != options[1]:
        raise HomeroomError(f"{folder} began with other options. Give the same ones, or --overwrite to start again.")
    if found.campus.layout != wanted.campus.layout:
        raise HomeroomError(
            f"The rooms, tasks or columns have changed since {folder} began. Use --overwrite to start again."
        )
    return found.model_copy(update={"campus": wanted.campus})
