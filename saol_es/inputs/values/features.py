"""A bandit's features, which are numbers or categories."""

import numpy as np

from saol_es.inputs.faults import Fault, Faults, faults_where, spread
from saol_es.inputs.values.arrays import Column, codes_of
from saol_es.inputs.values.keys import read_keys
from saol_es.inputs.values.numbers import NOT_A_NUMBER, NumberReader
from saol_es.inputs.values.texts import read_names, texts_apart
from saol_es.model.events import ABSENT, Floats
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.names import FEATURE_MARK, category_code

_TOO_LARGE = Fault(f"is not a finite number within ±{MAX_MAGNITUDE:g}.")


def read_feature(
    column: Column, name: str, numbers: NumberReader, categories: dict[float, str], *, has_types: bool
) -> tuple[Floats, Faults]:
    """Text is a category, unless it spells a number in a source with no types. It joins `categories`."""
    texts, others = texts_apart(column)
    values, faults = numbers.read(others, takes_truth=True)
    keys, text_faults = read_keys(texts if has_types else read_names(texts)[0])
    codes, distinct = codes_of(keys)
    spelt, unread = np.full(len(distinct), ABSENT), dict.fromkeys(range(len(distinct)), NOT_A_NUMBER)
    if not has_types:
        spelt, unread = numbers.read(distinct, takes_truth=True)
    faults |= faults_where(abs(np.fmax(values, np.append(spelt, ABSENT)[codes])) > MAX_MAGNITUDE, _TOO_LARGE)
    for at in [at for at, fault in unread.items() if fault is NOT_A_NUMBER]:
        del unread[at]
        spelt[at] = category_code(name.removeprefix(FEATURE_MARK), distinct[at].as_py())
        categories[float(spelt[at])] = distinct[at].as_py()
    faults |= text_faults | spread(unread, codes)
    return np.fmax(values, np.append(spelt, ABSENT)[codes]), faults
