"""Runs PostgreSQL's own regression and isolation suites with laser as the default access method."""
