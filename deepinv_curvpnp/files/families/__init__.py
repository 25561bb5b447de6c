"""One module for each family of formats, imported only when a file needs it.

To add one, give it a row in ``formats.py`` and these functions:

- ``open_image(path)``, a context manager that gives the :class:`~.header.Header` and a function that decodes;
- ``write_image(path, pixels, header, zoom)``, if the format is written. The header is the source's, of any family.
"""
