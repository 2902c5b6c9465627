"""The Kafka worker behind `streamconf serve`."""
