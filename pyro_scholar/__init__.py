"""Topic models for documents with metadata, written as Pyro model/guide pairs."""

from pathlib import Path

__version__ = "0.1.0"

# A wheel carries models/ and guides/ inside the package. A checkout keeps them at its root.
if not (Path(__file__).parent / "models").is_dir():
    __path__.append(str(Path(__file__).parent.parent))
