"""Sinks that send events on, through a spool on disk."""
