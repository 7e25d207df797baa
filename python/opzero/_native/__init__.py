"""The extension, a library for each flavor, and the libraries that they need."""
