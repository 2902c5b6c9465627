from spark.session import spark  # noqa: F401
