"""The default forecast rule, revision 3: revision 2, with limits on how far a lesson is carried.

Most classes here extend revision 2's of the same name. Kernels have no `super()`, so a method that is
extended is first given a second name. docs/default-rule.md states the rule, and docs/guarantee.md
proves the net's bound.
"""
