"""The default forecast rule, revision 2: a forecaster under a strongly adaptive net.

Release 2.0 wrote its logs with it, so its bits are frozen, and `--revision 2` pins it. Revision 3 is built
from its parts, and docs/default-rule.md and docs/guarantee.md describe them as they are used there. Alone,
it carries corrections from peaks into troughs, gives no precedent against a majority that has just moved,
keeps the calendar in UTC, and loses its net to one glitch.
"""
