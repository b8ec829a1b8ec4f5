"""Turns metadata into SQL, with one set of templates, and macro files for what differs in each dialect."""
