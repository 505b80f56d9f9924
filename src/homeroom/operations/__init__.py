"""Keeping a machine, and a district of them, running: nightly work, checks, backups and installation."""
