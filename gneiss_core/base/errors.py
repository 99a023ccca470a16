"""The errors that users are meant to read."""


class GneissError(Exception):
    """A problem that the user can fix. The message names the cause and is shown without a traceback."""


def as_user_error(error: GneissError | OSError) -> GneissError:
    """A full disk or a missing permission is the user's to fix as well."""
    if isinstance(error, GneissError):
        return error
    place = f": {error.filename}" if error.filename else ""
    return GneissError(f"{error.strerror or error}{place}.")
