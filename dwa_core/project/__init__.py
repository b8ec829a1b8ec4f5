"""Reads a project: `spec` has what users declare, and `resolve` and `marts` work out what it means."""
