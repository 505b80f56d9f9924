"""Reporting progress, and working on several rooms at once."""

from collections.abc import Callable, Sequence

from homeroom.cores import THREADS, one_blas_thread, side_by_side

Observer = Callable[[str, int, int], None]  # the stage's name, the steps done, and the steps in all


def unobserved(stage: str, done: int, steps: int) -> None:
    pass


def each[A, B](
    stage: str, work: Callable[[A], B], items: Sequence[A], observe: Observer, threads: int = THREADS
) -> list[B]:
    """`work` on every item. A room's matrices are small, so cores go further on rooms than within a product."""
    results: list[B] = []
    with one_blas_thread():
        for result in side_by_side(work, items, threads):
            results.append(result)
            observe(stage, len(results), len(items))
    return results
