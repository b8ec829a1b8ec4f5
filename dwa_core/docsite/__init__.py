"""This package writes a project's documentation as a static site, drawn with the console's own code."""
