"""Seeded streams for the tests."""

import numpy as np

from streamconf import Label, Prediction


def per_event(calibrator, predictions, actuals, delay=0):
    intervals = []
    for index, prediction in enumerate(predictions):
        intervals.append(calibrator.predict_interval(prediction))
        if index >= delay:
            calibrator.update(intervals[index - delay], actuals[index - delay])
    return [(interval.lower, interval.upper) for interval in intervals]


def in_batch(calibrator, predictions, actuals, delay=0):
    return list(zip(*calibrator.run(predictions, actuals, delay), strict=True))


def messy_records(seed, count=1_500, keys=12):
    """Ties; labels late, early, twice, corrected or never; some predictions twice."""
    rng = np.random.default_rng(seed)
    timed = []
    for index in range(count):
        key = min(int(rng.zipf(1.4)), keys)
        prediction = float(rng.integers(0, 20))
        actual = prediction + float(np.round(rng.normal(0, key)))
        for _ in range(rng.choice([1, 2], p=[0.97, 0.03])):
            timed.append((index, Prediction(f"id{index}", prediction, f"k{key}", index * 1000)))
        for repeat in range(rng.choice([0, 1, 2], p=[0.05, 0.9, 0.05])):
            timed.append(
                (index + rng.uniform(-10, 60), Label(f"id{index}", actual + repeat * (index % 2)))
            )
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def random_cuts(items, seed, pieces=40):
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(items), pieces)).tolist()
    return [items[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
