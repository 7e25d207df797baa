"""The version of the library, of its packages and of the Python wheel."""

VERSION = "0.1.0"
