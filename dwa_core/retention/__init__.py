"""Drops what is older than `retain`: the rows of sealed deliveries, past versions and logs.

`ageing` is the way in. A horizon is the time before which data is dropped. `sealing` moves a source's, `needs` works
out which older rows a replay still needs, and `pruning` deletes the others.
"""
