"""Defines the declarations that users write, and reads them from their files."""
