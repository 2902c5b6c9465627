"""Sequential tests of coverage, of the size of errors, and of the flow of labels."""
