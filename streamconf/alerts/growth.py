"""A test of whether errors have grown, against a baseline that adapts very slowly."""

from streamconf.alerts.cusum import Switch, flip, push
from streamconf.alerts.dependence import Dependence, caution, note_value
from streamconf.compiled import kernel
from streamconf.structs import Struct


class Baseline(Struct):
    recent: float
    lasting: float
    count: int
    nonzero: int


class Growth(Struct):
    dependence: Dependence
    switch: Switch


_CAP = 4.0  # in baselines, so that a spike is one large error and no more
_MEMORY, _LASTING_MEMORY, _MEMORY_WHILE_FIRING = 1_000, 1_000_000, 10_000  # labels
_MOST_CREEP = 1.2  # of the lasting mean, so that slow growth cannot carry the baseline with it
_FIRST_ERRORS = 5
_FEWEST_LABELS = 30
_REFERENCE, _RECOVERY_REFERENCE = 1.4, 1.2  # in baselines
_LOG_ODDS, _RECOVERY_THRESHOLD = 22.0, 50.0
_SLOW_SWINGS = 0.3  # how far they count as dependence, and not as the growth that is sought
_LEAST_VARIANCE = 0.6  # about that of Gaussian errors


@kernel
def is_settled(baseline: Baseline) -> bool:
    return bool(baseline.count >= _FEWEST_LABELS)


@kernel
def is_steady(baseline: Baseline) -> bool:
    """Settled even if it mixes errors of very different sizes."""
    return bool(baseline.count >= _MEMORY)


@kernel
def error_ratio(baseline: Baseline, error: float) -> float:
    """The error in baselines, capped. Its mean is 1 while nothing changes."""
    size = min(baseline.recent, _MOST_CREEP * baseline.lasting)
    return float(min(error / size, _CAP)) if error > 0 else 0.0


@kernel
def note_error(baseline: Baseline, error: float, is_firing: int) -> None:
    if baseline.nonzero < _FIRST_ERRORS:
        # Start low: the cap makes it quick to rise from there, and it is slow to fall from a spike.
        if error > 0:
            baseline.recent = min(baseline.recent, error) if baseline.nonzero else error
            baseline.lasting = baseline.recent
            baseline.nonzero += 1
        return
    baseline.count += 1
    memory = min(baseline.count + 1, _MEMORY)
    lasting_memory = max(baseline.count, _MEMORY)
    if is_firing:  # in the end, errors that stay large are taken as normal
        memory = lasting_memory = _MEMORY_WHILE_FIRING
    believed = min(error, _CAP * baseline.recent)
    baseline.recent += (believed - baseline.recent) / memory
    baseline.lasting += (believed - baseline.lasting) / min(lasting_memory, _LASTING_MEMORY)
    if baseline.count < _MEMORY and not is_firing:
        baseline.lasting = baseline.recent


@kernel
def check_growth(state: Growth, ratio: float, time: int, log_tests: float, keys: int) -> None:
    """Take one error. The more `keys` are interleaved, the more labels each burst spans."""
    switch = state.switch
    if not switch.is_firing:
        note_value(state.dependence, ratio, 1 - (1 - _SLOW_SWINGS) / keys)
    variance = max(state.dependence.variance, _LEAST_VARIANCE)
    if switch.is_firing:
        step, threshold = _RECOVERY_REFERENCE - ratio, _RECOVERY_THRESHOLD * variance
    else:
        step = ratio - _REFERENCE
        threshold = (_LOG_ODDS + log_tests) * variance / (2 * (_REFERENCE - 1))
        threshold *= caution(state.dependence)
    if push(switch.run, step, ratio, 0, time) > threshold:
        flip(switch, switch.run)
