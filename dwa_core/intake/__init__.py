"""Turns a file into typed Published rows. This is the only place that parses values, for every target."""
