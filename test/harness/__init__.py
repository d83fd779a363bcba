"""Throwaway PostgreSQL clusters that run this checkout's laser."""
