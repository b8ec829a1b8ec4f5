"""Plays a random life on one warehouse, and compares it with a plain model and with a fresh build.

`choosing` turns a seed into `steps`. Each changes the `project` or its files (`contents`, `visits`), makes a decision
or erases a key. `play` runs them through the command line, and holds the `tables` against the `model` (with
`forgetting`), the `promises` (with `erased`) and a `fresh` build.
"""
