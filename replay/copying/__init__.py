"""Copies of a log: backups, archives and files of events, and pruning what an archive holds."""
