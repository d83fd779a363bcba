"""Concurrent writes, vacuums and crashes on a laser table and its heap twin."""
