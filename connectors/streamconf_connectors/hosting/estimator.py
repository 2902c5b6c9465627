"""Fitted scikit-learn models, loaded without running code of their file's, and fed by name."""

import io
import math
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamconf.errors import InputError
from streamconf.extras import needs_extra
from streamconf_connectors.hosting.values import Features, is_missing, without_missing

MAX_UNZIPPED_BYTES = 512 * 2**20
_TREE = "sklearn.tree._tree.Tree"
_BOOSTED_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
# What everyday regressors hold besides the types that skops trusts. It leaves out the trees for
# their unchecked indices, which are checked below. A partial's function must be trusted too.
_ALSO_TRUSTED = [
    _TREE,
    _BOOSTED_TREE,
    "functools.partial",
    "numpy.dtype",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.TimeSeriesSplit",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
]


class FrameEstimator:
    """One that was fitted on a DataFrame."""

    def __init__(self, estimator: Any) -> None:
        with needs_extra("sklearn"):
            import pandas
        self._pandas, self._estimator = pandas, estimator
        self._columns: list[str] = list(estimator.feature_names_in_)
        self._text_columns = _text_columns(estimator)

    def predict(self, rows: Sequence[Features]) -> list[float]:
        table = np.empty((len(rows), len(self._columns)), object)
        is_text = np.ones(table.shape, bool)
        for column, name in enumerate(self._columns):
            values = [math.nan if is_missing(value := row.get(name)) else value for row in rows]
            table[:, column] = np.fromiter(values, object, len(values))
            if name not in self._text_columns:
                is_text[:, column] = [not isinstance(value, int | float) for value in values]
        # A column's type must not depend on the other rows. Alike rows make one group.
        groups = defaultdict(list)
        for index, kinds in enumerate(is_text):
            groups[kinds.tobytes()].append(index)
        answers = np.empty(len(rows))
        for group in groups.values():
            frame = self._frame(table[group], is_text[group[0]])
            answers[group] = np.reshape(self._estimator.predict(frame), len(group))
        return list(answers.tolist())

    def _frame(self, table: Any, is_text: Any) -> Any:
        columns = {
            name: self._pandas.Series(values, dtype=object) if as_text else values.astype(float)
            for name, values, as_text in zip(self._columns, table.T, is_text, strict=True)
        }
        return self._pandas.DataFrame(columns)


class DictEstimator:
    """A pipeline that starts with a `DictVectorizer`."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def predict(self, rows: Sequence[Features]) -> list[float]:
        present = list(map(without_missing, rows))
        return list(np.reshape(self._estimator.predict(present), len(rows)).tolist())


def load_estimator(data: bytes) -> FrameEstimator | DictEstimator:
    from sklearn.base import is_regressor
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    estimator = _load_skops(data)
    kind = type(estimator).__name__
    try:
        is_fit_to_host = is_regressor(estimator)
        check_is_fitted(estimator)
    except Exception:  # a file may hold any trusted type, with any contents
        is_fit_to_host = False
    if not is_fit_to_host:
        raise InputError(f"the {kind} in the skops file is not a fitted regressor")
    if isinstance(estimator, Pipeline) and isinstance(estimator[0], DictVectorizer):
        return DictEstimator(estimator)
    if not hasattr(estimator, "feature_names_in_"):
        raise InputError(
            f"the {kind} has no feature_names_in_, so features cannot be matched to its columns: "
            "fit it on a DataFrame whose column names are text"
        )
    return FrameEstimator(estimator)


def _text_columns(estimator: Any) -> set[str]:
    """The columns that an encoder or an imputer saw as text. They stay so in a row without any."""
    names = set()
    for part, _ in _parts_of(estimator):
        fitted = getattr(part, "__dict__", {})
        for column, name in enumerate(fitted.get("feature_names_in_", ())):
            seen = fitted["categories_"][column] if "categories_" in fitted else None
            if getattr(fitted.get("statistics_", seen), "dtype", None) == np.dtype(object):
                names.add(name)
    return names


def _load_skops(data: bytes) -> Any:
    with needs_extra("sklearn"):
        import skops.io
    try:
        data = _unzipped(data)
        unknown = sorted(set(skops.io.get_untrusted_types(data=data)) - set(_ALSO_TRUSTED))
        if unknown:
            raise InputError(f"it holds types that are not trusted: {', '.join(unknown)}")
        estimator = skops.io.loads(data, trusted=_ALSO_TRUSTED)
        for part, width in _parts_of(estimator):
            _check_tree(part, width)
    except Exception as error:  # skops has no error of its own for a damaged file
        raise InputError(f"the skops file cannot be used: {error}") from None
    return estimator


def _parts_of(estimator: object) -> Iterator[tuple[Any, int]]:
    """Every object inside, with the number of features of the nearest estimator around it."""
    stack, seen = [(estimator, 0)], set()
    while stack:
        part, width = stack.pop()
        if (id(part), width) in seen:
            continue
        seen.add((id(part), width))
        inside = getattr(part, "__dict__", {})
        width = inside.get("n_features_in_", width)
        yield part, width
        children = list(inside.values())
        if isinstance(part, dict):
            children += part.values()
        elif isinstance(part, list | tuple | set):
            children += part
        elif isinstance(part, np.ndarray) and part.dtype == object:
            children += part.flat
        stack += [(child, width) for child in children]


def _unzipped(data: bytes) -> bytes:
    """The same archive without compression, so that its size is what it claims."""
    plain = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(plain, "w") as target:
        size = sum(member.file_size for member in source.infolist())
        if size > MAX_UNZIPPED_BYTES:
            raise InputError(f"it unzips to {size:,} bytes; the limit is {MAX_UNZIPPED_BYTES:,}")
        for member in source.infolist():
            # zipfile puts no bound on what one read of the other methods expands to.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError("it must be saved with ZIP_DEFLATED or without compression")
            with source.open(member) as stream:
                target.writestr(member.filename, stream.read(member.file_size))
    return plain.getvalue()


def _check_tree(part: Any, width: int) -> None:
    """scikit-learn follows these indices unchecked: a wrong one crashes or hangs the process."""
    kind = f"{type(part).__module__}.{type(part).__name__}"
    if kind == _TREE:
        left, right, feature = part.children_left, part.children_right, part.feature
        is_split, is_sound = left != -1, True
    elif kind == _BOOSTED_TREE:
        nodes = part.nodes
        left, right, feature = nodes["left"], nodes["right"], nodes["feature_idx"]
        is_split = nodes["is_leaf"] == 0
        bitsets = nodes["bitset_idx"][is_split & (nodes["is_categorical"] != 0)]
        is_sound = bool(np.all(bitsets < len(part.raw_left_cat_bitsets)))
    else:
        return
    is_inside = (np.minimum(left, right) > np.arange(len(left))) & (feature >= 0)
    is_inside &= (np.maximum(left, right) < len(left)) & (feature < width)
    if not (is_sound and len(left) and is_inside[is_split].all()):
        raise InputError("one of its trees points to a node or a feature that does not exist")
