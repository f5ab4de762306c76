"""Inlay's errors as exceptions. Each is also the built-in exception that fits, if one does."""


class Error(RuntimeError):
    """A failure in Inlay. Test its class or its `code`, since the wording of messages may change."""

    code: str = "internal"
    """The name of the C++ `ErrorCode`, such as "invalid_argument"."""
    message: str = ""
    """One sentence that names the cause. `str(error)` adds the fields below, which may be empty."""
    node: str = ""
    op: str = ""
    shapes: str = ""
    """The types and shapes of the node's inputs."""
    model: str = ""
    method: str = ""
    """The TFLite signature."""


class InvalidArgumentError(Error, ValueError):
    """A name, shape, type or array is wrong."""


class InvalidOptionError(Error, ValueError):
    """An option is unknown, or its value is wrong."""


class InvalidModelError(Error, ValueError):
    """The file is damaged or no model."""


class UnsupportedError(Error):
    """The request is valid, but Inlay or the chosen back ends cannot do it."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """The model's file does not exist."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class DeadlineError(Error, TimeoutError):
    """The call's `timeout` passed."""


CLASSES: dict[str, type[Error]] = {
    "invalid_argument": InvalidArgumentError,
    "invalid_option": InvalidOptionError,
    "invalid_model": InvalidModelError,
    "unsupported": UnsupportedError,
    "io": FileError,
    "out_of_memory": OutOfMemoryError,
    "deadline_exceeded": DeadlineError,
}


def error_of(code: str, message: str, whole_text: str = "", *context: str) -> Error:
    error = CLASSES.get(code, Error)(whole_text or message)
    vars(error).update(zip(("node", "op", "shapes", "model", "method"), context, strict=False))
    error.code, error.message = code, message
    return error
