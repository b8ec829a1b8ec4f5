"""This package writes what leaves DWA for others to use: query results as files, and sources for dbt."""
