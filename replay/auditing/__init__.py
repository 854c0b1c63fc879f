"""The parts of an audit. Modules that load numba or scipy are imported only where they are needed."""
