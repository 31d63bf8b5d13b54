"""What Rectifier raises. A message names a keyword as the command does: `--lr` is `lr=`."""


class Error(RuntimeError):
    """Any failure. The message gives the cause, the file or option, and the way out."""


class InputError(Error, ValueError):
    """A wrong call or unusable input, which the caller can put right."""


class RectifierWarning(UserWarning):
    """Something to look into, such as a file that was skipped."""
