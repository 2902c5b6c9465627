"""Everything that does I/O: the command line, files, Kafka, Prometheus and the report."""
