"""What the drop-ins for other runtimes share."""

import contextlib
import re
from collections.abc import Iterator
from typing import Literal

from brink import _core
from brink._errors import Error


@contextlib.contextmanager
def errors_in_words_of(api: Literal["onnxruntime", "openvino"]) -> Iterator[None]:
    """Errors name the drop-in's own arguments, where it has any."""
    try:
        yield
    except Error as error:
        if error.remedies:
            own = {one.text: _core.remedy_text(api, one.kind, one.values) for one in error.remedies}
            error.args = (re.sub("|".join(map(re.escape, own)), lambda found: own[found[0]], str(error)),)
            error.remedies = tuple(one._replace(text=own[one.text]) for one in error.remedies)
        raise
