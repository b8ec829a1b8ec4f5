"""These modules declare the commands. Each imports what it needs when it runs, so that `dwa` starts quickly."""
