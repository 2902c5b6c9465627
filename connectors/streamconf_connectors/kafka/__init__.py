"""The little of Kafka that streamconf uses, behind one interface."""
