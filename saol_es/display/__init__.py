"""Results as text, HTML and JSON, for the command, notebooks and the service.

A result holds figures, and its `view()` says what people are shown of them. `as_text` and `as_html` lay any
view out. `as_json` needs no view.
"""

from saol_es.display.json_values import as_json, json_text
from saol_es.display.table import Table, text_of
from saol_es.display.view import Displayed, View, as_html, as_text, fields_of

__all__ = ["Displayed", "Table", "View", "as_html", "as_json", "as_text", "fields_of", "json_text", "text_of"]
