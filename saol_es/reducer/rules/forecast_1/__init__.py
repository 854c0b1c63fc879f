"""Revision 1 of the default forecast rule, with which release 1.0 wrote its logs.

It is frozen, so that they replay to the same bits, and `--revision 1` pins it. It runs the paper's reduction
twice, with a variant of coin betting over intervals (Jun, Orabona, Wright and Willett, 2017). Stage 1 mixes
the experts, and stage 2 predicts that mix's error. No theorem covers it. When most experts
foresee a sudden change and one does not, it can side with that one every time.

tests/naive_default.py is the rule in plain Python.
"""
