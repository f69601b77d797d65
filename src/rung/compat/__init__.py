"""Stand-ins for other libraries, so that their users change only an import."""

from rung.compat import coral

__all__ = ["coral"]
