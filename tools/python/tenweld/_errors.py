"""The exceptions, one for each kind of error in the C API."""


class Error(Exception):
    """The base of all of Tenweld's errors."""


class ModelError(Error):
    """The model is malformed, or uses something that is not supported."""


class InputError(Error):
    """A tensor given to the model has the wrong name, type, shape or values."""


class UsageError(Error):
    """An option or an argument is wrong."""


class NotKnownError(UsageError):
    """Python needs a value that only a run computes."""


class ResourceError(Error):
    """A file could not be read, memory ran out, or a GPU is missing or has failed."""


class InternalError(Error):
    """A bug in Tenweld."""


class CancelledError(Error):
    """The run stopped because its `cancel` event was set."""


# Indexed by `tw_error_kind`. A call that a signal handler stops raises the handler's exception.
BY_KIND = (ModelError, InputError, UsageError, ResourceError, InternalError, CancelledError)
