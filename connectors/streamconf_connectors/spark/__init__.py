"""The `Monitor` on Spark, over a table or a stream."""

from streamconf.extras import needs_extra

with needs_extra("spark"):
    from streamconf_connectors.spark.results import alerts, intervals, model_sets, rejections
    from streamconf_connectors.spark.run import monitor

__all__ = ["alerts", "intervals", "model_sets", "monitor", "rejections"]
