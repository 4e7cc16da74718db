"""Python functions that a running program calls, all through one custom call."""

import ctypes
import functools
import itertools
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from lazuli._arrays import view
from lazuli._library import CustomCall, CustomFunction, library

TARGET = "lazuli.python_callback"

Callback = Callable[..., Sequence[Any]]

_callbacks: weakref.WeakValueDictionary[int, Callback] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_thread = threading.local()


def _perform(call: CustomCall) -> None:
    callback = _callbacks.get(int(call.config.strip(b'"')))
    if callback is None:
        raise LookupError("the callback belongs to another process, or to a program that has been freed")
    signature = call.signature
    # The callback may keep its arguments, and the program will reuse their memory.
    arguments = [view(call.arguments[i], signature.arguments[i]).copy() for i in range(signature.n_arguments)]
    places = [view(call.results[i], signature.results[i]) for i in range(signature.n_results)]
    for place, result in zip(places, callback(*arguments), strict=True):
        place[...] = result


@CustomFunction
def _dispatch(call: Any, _: Any) -> int | None:
    try:
        _perform(call.contents)
    except BaseException as error:  # nothing can be raised through C
        text = f"{type(error).__name__}: {error}\n{traceback.format_exc()}"
        _thread.message = ctypes.create_string_buffer(text.encode(errors="replace"))
        return ctypes.addressof(_thread.message)
    return None


@functools.cache
def _register() -> None:
    library().lz_custom_register(TARGET.encode(), _dispatch, None)


_registering = threading.Lock()


def configure(callback: Callback) -> str:
    """The backend_config with which TARGET calls this function, for as long as the caller keeps it."""
    with _registering:
        _register()
        number = next(_numbers)
    _callbacks[number] = callback
    return str(number)
