"""Say where in an author's own code an exception arose."""

import sysconfig
import traceback
from pathlib import Path

# The folders of Python, of its installed packages and of this library.
OTHERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
OTHERS.append(Path(__file__).parents[1])


def explain(error: Exception) -> str:
    """The end of a sentence such as "The model failed": the author's line, and the error."""
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<frozen")
        and not any(Path(frame.filename).is_relative_to(folder) for folder in OTHERS)
    ]
    where = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
    first_line = str(error).partition("\n")[0].rstrip(".")
    detail = f": {first_line}" if first_line else ""
    return f"{where}, with {type(error).__name__}{detail}."
