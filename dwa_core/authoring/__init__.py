"""This package drafts, edits and stores a project's files, for `dwa infer`, `dwa push` and the console."""
