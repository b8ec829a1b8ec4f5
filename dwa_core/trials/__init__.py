"""This package tries a project out in a scratch warehouse: on its tests' files, or on a copy of the loaded rows."""
