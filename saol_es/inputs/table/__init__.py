"""From tables as forecasters have them to one row for each round, in order of issue."""
