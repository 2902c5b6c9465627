"""The user's columns: found by name, checked, and cast to the types that events have."""

from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from streamconf.errors import InputError
from streamconf.monitor.records import KEY_SEPARATOR
from streamconf.times import EARLIEST_TIME, LATEST_TIME

_DAY_MILLIS = 86_400_000
_TIMES = (types.TimestampType, types.TimestampNTZType, types.DateType, types.IntegralType)
_IDS = (types.StringType, types.IntegralType)


class Columns:
    def __init__(self, frame: DataFrame, title: str) -> None:
        self._fields, self._title = frame.schema.fields, title
        # Going by position, no name is ever parsed, whatever dots or backticks it has.
        self.frame = frame.toDF(*(f"c{index}" for index in range(len(self._fields))))

    def number(self, name: str) -> Column:
        column, _ = self._find(name, "numbers", types.NumericType)
        return column.cast("double")

    def id(self, name: str) -> Column:
        column, _ = self._find(name, "text or integers", *_IDS)
        return column.cast("string")

    def rank(self, name: str) -> dict[str, Column]:
        """Two columns that sort as this one does, whichever type it has in each table."""
        column, kind = self._find(name, "text or integers", *_IDS)
        number, text = sql.lit(0).cast("long"), sql.lit("")
        if isinstance(kind, types.StringType):
            return {"rank": number, "rank_text": sql.coalesce(column, text)}
        return {"rank": sql.coalesce(column, number), "rank_text": text}

    def key(self, names: tuple[str, ...]) -> Column:
        """The spelling that `key_text` gives."""
        fields = [self._find(name, "plain values", types.AtomicType)[0] for name in names]
        if len(fields) < 2:
            return (fields[0] if fields else sql.lit(None)).cast("string")
        texts = (sql.coalesce(field.cast("string"), sql.lit("")) for field in fields)
        escaped = (sql.regexp_replace(text, rf"[\\{KEY_SEPARATOR}]", r"\\$0") for text in texts)
        return sql.concat_ws(KEY_SEPARATOR, *escaped)

    def time(self, name: str) -> Column:
        """Epoch milliseconds, or null. The session's time zone plays no part."""
        column, kind = self._find(name, "timestamps, dates or epoch milliseconds", *_TIMES)
        if isinstance(kind, types.TimestampType):
            column = sql.unix_millis(column)
        elif isinstance(kind, types.TimestampNTZType):
            seconds = (column - sql.expr("TIMESTAMP_NTZ '1970-01-01'")).cast("decimal(20, 6)")
            column = sql.floor(seconds * 1000)
        elif isinstance(kind, types.DateType):
            column = sql.unix_date(column).cast("long") * _DAY_MILLIS
        return sql.when(column.between(EARLIEST_TIME, LATEST_TIME), column.cast("long"))

    def _find(self, name: str, wanted: str, *kinds: type) -> tuple[Column, types.DataType]:
        places = [index for index, field in enumerate(self._fields) if field.name == name]
        if not places:
            known = ", ".join(repr(field.name) for field in self._fields)
            raise InputError(f"the {self._title} have no column {name!r}. They have {known:.1000}")
        if len(places) > 1:
            raise InputError(f"the {self._title} have {len(places)} columns named {name!r}")
        kind = self._fields[places[0]].dataType
        if not isinstance(kind, kinds):
            raise InputError(
                f"column {name!r} of the {self._title} must hold {wanted}, "
                f"not {kind.simpleString()}: cast it first"
            )
        return sql.col(f"c{places[0]}"), kind
