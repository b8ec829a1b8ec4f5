"""Works out what a project means, by resolving every name in it."""
