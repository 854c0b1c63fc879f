"""Files, pipes, data frames and messages in; batches of typed rows out."""

from saol_es.inputs.dialect import Dialect
from saol_es.inputs.feeds.tailing import tail
from saol_es.inputs.reading import parse_messages, read
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Reject, Roles, Rows

__all__ = ["Dialect", "Reject", "Request", "Roles", "Rows", "parse_messages", "read", "tail"]
