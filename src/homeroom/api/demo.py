"""`demo`: simulate a school, train it privately, and report on its next week."""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from homeroom.api.report import Report, report
from homeroom.api.stages import Observer, unobserved
from homeroom.api.training import train
from homeroom.errors import HomeroomError
from homeroom.privacy import ledger
from homeroom.reporting.words import Words
from homeroom.runs.run import Run
from homeroom.simulation.story import ROOMS, Story
from homeroom.storage import LOCK, move_folder, write_file, writing

Trainer = Callable[[Path, Path, Observer], Run]  # from a campus, to a run's folder

_CAMPUS, _RUN, _REPORT = "campus", "run", "report.html"
_INVENTORY = ".homeroom-demo"  # a digest of each file that a demo wrote; only those are ever replaced


def demo(
    out: str | Path = "homeroom-demo",
    *,
    rooms: int = ROOMS,
    days: int = 10,
    test_days: int = 5,
    pupils: int = 25,
    lang: str = "en",
    trainer: Trainer | None = None,
    observe: Observer = unobserved,
) -> Report:
    """Write `campus`, `run` and `report.html` into `out`, in place of an earlier demo's. Anything else there stays.

    The ledger is the made-up campus's own, so it starts empty each time.
    """
    out, lang, story = Path(out), Words(lang).lang, Story(rooms, days, test_days, pupils)
    _check_replaceable(out)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".draft-", dir=out.resolve())
    with scratch:
        draft = Path(scratch.name)
        history, week = draft / _CAMPUS / "train", draft / _CAMPUS / "test"
        story.write(history, week, lambda done, steps: observe("Simulating", done, steps))
        run = trainer(history, draft / _RUN, observe) if trainer else train(history, draft / _RUN, observe=observe)
        if run.manifest.ledger:  # it is about to move with the campus
            moved = run.manifest.ledger.model_copy(
                update={"path": out.absolute() / _CAMPUS / "train" / ledger.FILE_NAME}
            )
            run.manifest.model_copy(update={"ledger": moved}).write(run.folder)
        written = report(run, draft / _REPORT, test=week, lang=lang, simulated=True, observe=observe)
        # Both demos are listed, so that a crash between the moves leaves only files that the next one knows.
        digests = [*_check_replaceable(out), *_digests(draft).values()]
        write_file(out / _INVENTORY, "\n".join(digests).encode())
        with writing(out):
            for name in (_CAMPUS, _RUN):
                move_folder(draft / name, out / name)
            written.path.replace(out / _REPORT)
    return replace(written, path=out / _REPORT)


def made(out: Path) -> tuple[Story, Path, Path] | None:
    """The story, history and run of the demo in `out`, if it holds one of today's."""
    story = Story.of(out / _CAMPUS / "train")
    return (story, out / _CAMPUS / "train", out / _RUN) if story and (out / _RUN).is_dir() else None


def _check_replaceable(out: Path) -> list[str]:
    """The digests of what a demo would replace in `out`, which must all be an earlier demo's."""
    known = set((out / _INVENTORY).read_text(errors="replace").split()) if (out / _INVENTORY).is_file() else set()
    if not known and (taken := [out / name for name in (_CAMPUS, _RUN, _REPORT) if (out / name).exists()]):
        raise HomeroomError(f"{taken[0]} is not from an earlier demo. Move it, or choose another --out.")
    found = _digests(out)
    if foreign := [path for path, digest in found.items() if digest not in known]:
        raise HomeroomError(
            f"{foreign[0]} is not as a demo left it, and would be lost. Move it, or choose another --out."
        )
    return list(found.values())


def _digests(folder: Path) -> dict[Path, str]:
    """Of each file's place and content. The made-up campus's ledger may grow, since it guards nobody."""
    tops = [folder / name for name in (_CAMPUS, _RUN, _REPORT)]
    return {
        path: hashlib.sha256(
            bytes(path.relative_to(folder)) + b"\0" + (b"" if path.is_symlink() else path.read_bytes())
        ).hexdigest()
        for top in tops
        for path in (top, *top.rglob("*"))
        if (path.is_file() or path.is_symlink())
        and not path.name.startswith(ledger.FILE_NAME)
        and not path.name.endswith(LOCK)
    }
