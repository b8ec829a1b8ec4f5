"""Finds the files that the manual shows."""

import re

FILE = re.compile(r"```\w+\n# (\S+\.\w+)\n(.*?)```", re.DOTALL)
