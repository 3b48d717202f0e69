"""Judging files and environments: check and doctor."""
