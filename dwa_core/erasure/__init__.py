"""Erases keys from all that DWA stores.

`recording` lists the keys, and `survey` previews where they are. `sweep` then erases them in place: `tables` in core
and the ensemble, `marts` in the marts, and `published` in each source's rows, which `records` finds.

Two words come from `project/resolve/erasing.py`. A holder is a set of columns that has an object's key: its own, or a
reference to it. A rule says how to find one source's records of a key, and which of their fields to erase.
"""
