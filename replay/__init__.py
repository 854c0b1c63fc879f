"""Reading a log back: verify, audit, explain, compare, export and report."""
