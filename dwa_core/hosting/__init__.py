"""Provides files, queues and locks, on one machine or in a cloud."""
