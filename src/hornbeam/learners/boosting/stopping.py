"""Early stopping: the number of rounds at which the held-out loss is least."""

from collections.abc import Callable

from hornbeam.utils import limits

MAX_ROUNDS = 2_000
_ROUNDS_WITHOUT_GAIN = 30  # or a tenth of the best round count, if that is more
_MIN_GAIN = 1e-7  # of the loss, per unit of weight and on a target of unit scale


def select_round_count(start_loss: float, add_rounds: Callable[[int], list[float]], score_count: int) -> int:
    """Return the best number of rounds. `add_rounds` adds that many, and returns the mean held-out loss after each."""
    limit = min(MAX_ROUNDS, limits.MAX_ENSEMBLE_TREES // score_count)
    best_loss, best_count, count = start_loss, 0, 0
    while count < (stop := min(best_count + max(_ROUNDS_WITHOUT_GAIN, best_count // 10), limit)):
        for loss in add_rounds(stop - count):
            count += 1
            if loss < best_loss - _MIN_GAIN:
                best_loss, best_count = loss, count
    return best_count


def estimate_progress(round_count: int) -> float:
    """Return a share of the search that rises with `round_count`, whose end is not known."""
    return round_count / (round_count + 300)
