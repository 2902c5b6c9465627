"""The one name that the front door takes from the connectors, where DuckDB and narwhals are."""

from streamconf_connectors.backtest.run import backtest as backtest
