"""This package is the `dwa` command. It only translates: arguments into calls, and results into text or JSON."""
