"""From rows of data to a `Design`: one pass if the columns are sound, and by QR if not."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.selection.gcv.design import Design, absorb
from streamconf.selection.gcv.inputs import require_finite

_CHUNK_ROWS = 2048
_SAMPLE_ROWS = 100
_MOST_INFLATION = 1e6  # normal equations lose as many digits as a variance inflation factor has
_OFFSET_SHARE = 1e-4  # keeps the rounding error of a column far from zero below the tolerance


def reduce_rows(features: Floats, target: Floats, names: list[str] | None) -> Design:
    if not (usable := np.abs(target) <= MAX_MAGNITUDE).all():
        raise InputError(
            f"the target y is missing, infinite or beyond {MAX_MAGNITUDE:g} "
            f"in row {usable.argmin()}"
        )
    if len(features) > features.shape[1] + 1:
        with np.errstate(all="ignore"):
            if design := _by_cholesky(features, target):
                return design
    require_finite(features, names)
    return _by_qr(features, target)


def _chunks(features: Floats, target: Floats, shift: Floats) -> Iterator[Floats]:
    """Shifted rows of features and target, after a column of ones, in a reused buffer."""
    buffer = np.empty((min(len(target), _CHUNK_ROWS), len(shift) + 1))
    buffer[:, 0] = 1
    for start in range(0, len(target), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        chunk = buffer[: len(target[rows])]
        np.subtract(features[rows], shift[:-1], out=chunk[:, 1:-1])
        chunk[:, -1] = target[rows] - shift[-1]
        yield chunk


def _scales(lengths: Floats, means: Floats, rows: int) -> Floats:
    scales = np.maximum(lengths, _OFFSET_SHARE * np.abs(means) * rows**0.5)
    return np.where(scales > 0, scales, 1.0)


def _by_cholesky(features: Floats, target: Floats) -> Design | None:
    rows, stride = len(target), max(len(target) // _SAMPLE_ROWS, 1)
    shift = np.append(features[::stride].mean(0), target[::stride].mean())
    sums = np.zeros((len(shift) + 1, len(shift) + 1), order="F")
    for chunk in _chunks(features, target, shift):
        sums = blas.dsyrk(1.0, chunk.T, beta=1.0, c=sums, overwrite_c=True)
    offsets = sums[0, 1:] / rows
    gram = blas.dsyr(-rows, offsets, a=sums[1:, 1:])
    squares = gram.diagonal()
    # A gap, an overflow or underflow, or a shift so poor that centring cancels, fails this.
    if not ((squares > 1e-250) & (squares < 1e250) & (squares > rows * offsets**2 / 100)).all():
        return None
    scales = _scales(np.sqrt(squares), shift + offsets, rows)
    gram /= scales
    gram /= scales[:, None]
    factor, failed = lapack.dpotrf(gram)
    if failed:
        return None
    inverse = lapack.dtrtri(factor)[0]
    if not np.einsum("ij,ij->i", inverse, inverse).max() < _MOST_INFLATION:
        return None
    return Design(rows, shift + offsets, scales, factor, gram, inverse)


def _by_qr(features: Floats, target: Floats) -> Design:
    least = np.append(features.min(0), target.min())
    most = np.append(features.max(0), target.max())
    middle, reach = least / 2 + most / 2, np.where(most > least, most / 2 - least / 2, 1.0)
    rows, units = len(target), np.append(1.0, reach)
    chunks = (chunk / units for chunk in _chunks(features, target, middle))
    if rows < len(units):
        upper = np.asarray(np.linalg.qr(np.vstack(list(chunks)), mode="r"))
    else:
        upper = np.zeros((len(units), len(units)))
        for chunk in chunks:
            upper = absorb(upper, chunk)
    means, factor = middle + reach * upper[0, 1:] / upper[0, 0], upper[1:, 1:]
    scales = _scales(np.linalg.norm(factor, axis=0) * reach, means, rows)
    return Design(rows, means, scales, factor * (reach / scales))
