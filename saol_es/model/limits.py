"""Stated limits, far above real use. Input past one is refused at once."""

# Rules sum fourth powers of values, which must stay finite.
MAX_MAGNITUDE = 1e60
MAX_COLUMNS = 10_000
# A router keeps a square matrix of its features for each arm. It ignores numbers and categories past these.
MAX_FEATURES = 100
MAX_CATEGORIES = 16_384
MAX_LABELS = 1_000
MAX_LEVELS = 199
MAX_NAME_BYTES = 1_024
MAX_LINE_BYTES = 1 << 20
MAX_NESTING = 16
MAX_PENDING = 1 << 20
# Rounds whose time has not come, or whose outcome waits for its moment.
MAX_WAITING = 1 << 23
# Work that takes many commits, as a copy does, holds about this much of it in memory.
BYTES_PER_COMMIT = 16 << 20
# How long a lost server is waited for, unless its URL says otherwise.
RECONNECT_SECONDS = 60
