"""The one exception that commands show without a traceback."""


class UserError(Exception):
    """A problem that the user can fix. The message names the file, the place and the remedy."""


class UnknownProductError(UserError):
    """An id that the index does not have."""
