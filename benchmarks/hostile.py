"""Coverage and width on made-up, hostile errors. Usage: python benchmarks/hostile.py"""

import numpy as np

from streamconf import Calibrator

EVENTS = 20_000
CHANGE = 5_000
LATE = 1_000
WARM_UP_LABELS = 9
LAST = 1_000
UNIT_WIDTH = 2 * 1.645


def sequences():
    rng, time = np.random.default_rng(0), np.arange(EVENTS)
    noise, is_rare = rng.normal(size=EVENTS), rng.random(EVENTS) < 0.1
    return {
        "Spread grows linearly": noise * (1 + time),
        "Spread grows 0.1% an event": noise * 1.001**time,
        "Error rises 0.1% an event": 1.001**time,
        "Spread jumps up 1,000-fold": noise * np.where(time >= CHANGE, 1_000, 1),
        "Spread falls 1,000-fold": noise * np.where(time >= CHANGE, 1, 1_000),
        "Mean shifts by 1,000": noise + np.where(time >= CHANGE, 1_000, 0),
        "90% zeros": noise * is_rare,
        "A constant": np.full(EVENTS, 3.3),
        "One value of 1e12": spikes(1),
        "200 values of 1e12 in a row": spikes(200),
        "Spread switches 1,000-fold every 2,000 events": switching(EVENTS),
        "The same, over 200,000 events": switching(200_000),
    }


def switching(events):
    spread = np.where(np.arange(events) // 2_000 % 2, 1_000, 1)
    return np.random.default_rng(0).normal(size=events) * spread


def spikes(count):
    errors = np.random.default_rng(0).normal(size=EVENTS)
    errors[CHANGE : CHANGE + count] = 1e12
    return errors


def bounds(errors, delay):
    return Calibrator().run(np.zeros(len(errors)), errors, delay)


def summary(errors, delay):
    """Coverage once warm, coverage in the second half, and the share unbounded."""
    lower, upper = bounds(errors, delay)
    is_covered, warm = (lower <= errors) & (errors <= upper), delay + WARM_UP_LABELS
    shares = is_covered[warm:], is_covered[len(errors) // 2 :], np.isinf(upper - lower)[warm:]
    return " | ".join(f"{share.mean():.1%}" for share in shares)


def final_width(errors, delay):
    """Relative to a band around the prediction that just holds 90% of the last errors."""
    lower, upper = bounds(errors, delay)
    needed = 2 * np.quantile(np.abs(errors[-LAST:]), 0.9)
    return f"{np.mean((upper - lower)[-LAST:]) / needed:,.2f}"


def recovery(count, delay):
    """Events from the last spike until the width stays under twice that of unit noise."""
    lower, upper = bounds(spikes(count), delay)
    too_wide = np.flatnonzero((upper - lower)[CHANGE + count :] > 2 * UNIT_WIDTH)
    return f"{too_wide.max(initial=-1) + 1:,}"


def main():
    print("| Errors | Delay | Coverage | In the second half | Unbounded | Final width |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, errors in sequences().items():
        for delay in (0, LATE):
            print(
                f"| {name} | {delay:,} | {summary(errors, delay)} | {final_width(errors, delay)} |"
            )
    print(f"\n| Values of 1e12 in a row | Events to recover | With a delay of {LATE:,} |")
    print("| --- | --- | --- |")
    for count in (1, 20, 200):
        print(f"| {count} | {recovery(count, 0)} | {recovery(count, LATE)} |")


if __name__ == "__main__":
    main()
