"""What every revision of the default forecast rule computes alike. Its bits are frozen, as theirs are."""
