"""What holds for the whole process: the log, and what survives a fork."""

import logging
import os
import threading
import weakref
from typing import Any, NoReturn

from inlay_runtime import _native
from inlay_runtime._errors import error_of

logger = logging.getLogger("inlay_runtime")
logger.addHandler(logging.NullHandler())

AFTER_FORK = "OpenCL drivers do not survive a fork; start the process with multiprocessing's 'spawn'"


def log(level: int, line: str) -> None:
    logger.log((logging.DEBUG, logging.INFO, logging.WARNING)[level], "%s", line)


class Holder:
    """Wraps a native object, which belongs to this process alone."""

    _handle: Any

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"an Inlay {type(self).__name__} cannot be pickled or copied; load the model again")


class LostHandle:
    def __getattr__(self, name: str) -> NoReturn:
        raise error_of("unavailable", AFTER_FORK)


class OpenCl:
    """A forked child that calls its parent's driver, even to free something, waits for ever."""

    def __init__(self) -> None:
        self.is_open = False
        self.is_lost = False
        self.users: weakref.WeakSet[Holder] = weakref.WeakSet()

    def adopt(self, child: Holder, parent: Holder) -> None:
        if parent in self.users:
            self.users.add(child)

    def give_up(self) -> None:
        self.is_lost = self.is_open
        for user in self.users:
            _native.leak(user._handle)
            user._handle = LostHandle()


opencl = OpenCl()


def begin_child() -> None:
    _native.begin_process(threading.get_ident())
    opencl.give_up()


_native.begin_process(threading.main_thread().ident or 0)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=begin_child)
