"""Claims GPUs in the ledger for the length of a `with` block.

The tool does the claiming. `visdev claim` records a claim for its parent process, prints the variables that bind the
parent as one line of JSON, and releases the claim when it reads a line. A line also cancels a wait in the queue.

The variables belong to the whole process, and a claim that is made under another claim's variables lies inside that
claim. So the open claims of a process form one stack, and only the thread or task that made the top one may add to it.
"""

from __future__ import annotations

import _thread
import os

from . import _arguments as convert
from ._errors import Error, WrongValue, wrong_type
from ._library import getenv, text
from ._list import List, check_probe, own_tool, visible
from ._results import Change, Note, Pick

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from contextlib import AbstractContextManager
    from contextvars import ContextVar
    from subprocess import Popen
    from typing import Any

    from ._arguments import Selectors
    from ._words import Bind, Layer, Policy, Probe, RuntimeChoice

# Each vendor's main runtime, and a mask by which the library can be asked whether that runtime has started.
_RUNTIMES = {
    "nvidia": ("cuda", b"CUDA_VISIBLE_DEVICES"),
    "amd": ("hip", b"ROCR_VISIBLE_DEVICES"),
    "intel": ("level-zero", b"ZE_AFFINITY_MASK"),
}


def claim(
    gpus: int = 1,
    *,
    wait: bool = False,
    timeout: float | None = None,
    share: bool | int = False,
    policy: Policy | None = None,
    devices: Selectors | None = None,
    bind: Bind | None = None,
    local_rank: int | None = None,
    local_size: int | None = None,
    cpus: str | Iterable[int] | None = None,
    cores_per_rank: int | None = None,
    no_smt: bool = False,
    hbm: bool = False,
    runtime: RuntimeChoice | None = None,
    root: str | os.PathLike[str] | None = None,
    node: str | os.PathLike[str] | None = None,
    probe: Probe | None = None,
    probe_timeout: float | None = None,
    layer: Layer | None = None,
) -> AbstractContextManager[Pick]:
    """Claims free GPUs for a `with` block, and binds this process to them, as `visdev run` does for a program.

        with visdev.claim(wait=True) as pick:
            train(f"cuda:{pick.ordinal}")

    The end of the block releases the GPUs and restores the variables. If the user's other claims leave too few GPUs, an
    `Error` of the kind "refused" is raised. A GPU that is only busy, as with another user's program, is taken last and
    with a warning. With `wait` the process queues for free GPUs instead. `timeout` implies `wait`, and limits it to so
    many seconds. `share=N` allows N of the user's programs on a GPU, and `share=True` any number. The other options are
    those of `List.pick` and `visible`. Warnings are in the pick's notes, and are RuntimeWarnings too.

    A runtime that has already started in this process keeps its GPUs. The claim then chooses among those, and the
    pick's ordinals are that runtime's.

    A claim inside the block chooses among the block's GPUs. A claim by another thread or asyncio task is refused while
    the block is open, since the process has only one environment.
    """
    for name, flag in ("wait", wait), ("no_smt", no_smt), ("hbm", hbm):
        if not isinstance(flag, int):
            raise wrong_type(name, "True or False", flag)
    check_probe(probe)
    query: dict[str, Any] = {"runtime": runtime, "root": root, "node": node, "probe": probe,
                             "probe_timeout": probe_timeout, "layer": layer}
    placement: dict[str, Any] = {
        "devices_per_rank": _at_least(0, "gpus", gpus),
        "policy": policy,
        # An iterator can be read only once, so these two are turned into text here.
        "devices": None if devices is None else os.fsdecode(convert.option("devices", devices)),
        "cpus": None if cpus is None else os.fsdecode(convert.option("cpus", cpus)),
        "bind": bind,
        "local_rank": local_rank,
        "local_size": local_size,
        "cores_per_rank": cores_per_rank,
        "share": share if isinstance(share, bool) else _at_least(1, "share", share),
        "no_smt": bool(no_smt),
        "hbm": bool(hbm),
    }
    # The library's errors name a wrong value better than the tool's usage message does.
    convert.options(None, **query, **_for_library(placement))
    return _Claim(query, placement, _wait_flags(wait, timeout))


def _at_least(least: int, name: str, value: object) -> int:
    if (whole := convert.integer(name, value)) < least:
        raise WrongValue(f"{name} must be at least {least}, and not {whole}")
    return whole


def _for_library(placement: dict[str, Any]) -> dict[str, Any]:
    """Only the tool can keep to a limit on sharing."""
    return dict(placement, share=bool(placement["share"]))


def _wait_flags(wait: bool, timeout: float | None) -> list[str]:
    if timeout is None:
        return ["--wait"] if wait else []
    if isinstance(timeout, bool) or not hasattr(timeout, "__float__"):
        raise wrong_type("timeout", "a number of seconds", timeout)
    if not (seconds := float(timeout)) >= 0:
        raise WrongValue(f"timeout must be a number of seconds from 0 up, and not {timeout}")
    # The tool refuses infinity, and any time that overflows its clock. 10^9 seconds are 31 years.
    return ["--wait"] if seconds > 1e9 else [f"--wait-timeout={seconds}"]


def _flags(options: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags.append(f"{flag}={value if name == 'share' else os.fsdecode(convert.option(name, value))}")
    return flags


class _Stack:
    """The process's open claims, the outermost first. A claim is open from before it waits until it is released."""

    def __init__(self) -> None:
        self.claims: list[_Claim] = []
        self.lock = _thread.allocate_lock()
        # The claims that the current thread or asyncio task has entered. Some of them may have ended.
        self._entered: ContextVar[tuple[_Claim, ...]] | None = None

    def push(self, new: _Claim) -> None:
        from contextvars import ContextVar

        with self.lock:
            self._entered = self._entered or ContextVar("visdev.claim", default=())
            if self.claims and self.claims[-1] not in self._entered.get():
                raise Error("another thread or task of this process is in visdev.claim(), and a process has only one "
                            "set of masks; use a process for each claim, or claim all the GPUs at once and give each "
                            "thread one of pick.devices", "refused")
            self.claims.append(new)
            self._entered.set(tuple(self.claims))

    def unwind(self) -> None:
        """Closes the claims whose blocks have ended. One that still has an open claim inside it waits for that one."""
        with self.lock:
            while self.claims and not self.claims[-1].is_in_block:
                self.claims.pop().close()

    def disown(self) -> None:
        """Called in a forked child, which runs inside its parent's claims but must never release them."""
        for each in self.claims:
            each.tool.disown()
        self.claims, self.lock = [], _thread.allocate_lock()


_STACK = _Stack()
os.register_at_fork(after_in_child=_STACK.disown)


class _Claim:
    """Not a generator, whose claim would be released if it were garbage collected after a bare `__enter__`."""

    def __init__(self, query: dict[str, Any], placement: dict[str, Any], wait_flags: list[str]) -> None:
        self._query, self._placement, self._wait_flags = query, placement, wait_flags
        self._variables = _Variables()
        self.tool = _Tool()
        self.is_in_block = False

    def __enter__(self) -> Pick:
        import warnings

        if self.is_in_block or self in _STACK.claims:
            raise WrongValue("this claim is already open; call visdev.claim() again for another")
        try:
            self.is_in_block = True
            _STACK.push(self)
            pick = self._open()
            for note in pick.notes:
                if note.severity != "info":
                    advice = "; give the runtime the pick's ordinal" if note.code == "runtime-started" else ""
                    warnings.warn(f"{note}{advice}", RuntimeWarning, stacklevel=2)
            return pick
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self.is_in_block = False
        if self in _STACK.claims:
            _STACK.unwind()
        else:
            self._variables.restore()  # In a forked child the claim is the parent's, but the variables are its own.

    def close(self) -> None:
        try:
            self._variables.restore()
        finally:
            self.tool.release()

    def _open(self) -> Pick:
        placement, started = self._placement, self._started_list()
        if started is not None:
            # The tool is a new process, so it needs masks that show it what the runtime shows this one.
            selectors = placement["devices"]
            named = range(len(started)) if selectors is None else started._named_by(os.fsencode(selectors))
            placement = {**placement, "devices": [started[ordinal] for ordinal in named]}
            self._variables.change(started.narrow(started))

        reply = self.tool.ask(["--meet=never", *self._wait_flags, *_flags(self._query), *_flags(placement)])
        if reply is None:
            raise self._failure(placement, started)
        self._variables.change(Change._from_json(reply))

        pick = self._bound_pick()
        late = [note for note in pick.notes if note.code == "runtime-started"]
        pick.notes = (*map(Note._from_json, reply["notes"]), *late)
        if self._placement["share"] is not False:
            pick.sharers = None  # Other programs come and go on a shared device.
        return pick

    def _started_list(self) -> List | None:
        """The list of the runtime that the claim is for, if that runtime has started in this process."""
        started = [vendor for vendor, (name, mask) in _RUNTIMES.items() if text("started_reader", mask) == name]
        if not started or self._query["node"] is not None or not self._placement["devices_per_rank"]:
            return None
        # Whatever `probe` is, a started runtime is asked in place: no file tells which masks it has read.
        gpus = visible(**dict(self._query, probe="auto"))
        if gpus and gpus[0].vendor not in started:
            return None
        if not gpus or gpus.certainty == "unknown":
            gpus.pick()  # Raises the library's error for a list that nothing can be picked from.
        if gpus.source != "runtime" or not all(gpu.key for gpu in gpus):
            raise Error(f"{gpus.runtime} has already started in this process, and its GPUs cannot be identified; "
                        "claim before any GPU library is used", "unknown-list")
        return gpus

    def _bound_pick(self) -> Pick:
        """The claimed devices, as this process's runtime numbers them now that the variables are set."""
        # Another thread may have started the runtime during the wait.
        gpus = self._started_list() or visible(**self._query)
        options = {name: self._placement[name] for name in ("devices_per_rank", "local_rank", "local_size", "hbm")}
        keys = getenv("VISDEV_KEY")
        if keys is None:
            # The devices have no keys, or none was asked for.
            alone = {"local_rank": 0, "local_size": 1, "devices": getenv("VISDEV_ORDINAL")}
            return gpus.pick(**{**options, **alone}) if options["devices_per_rank"] else gpus.pick(**options)
        # A pick keeps to VISDEV_KEY, VISDEV_CPUS and VISDEV_NUMA, as it does inside `visdev run`.
        claimed = set(keys.split(","))
        pick = gpus.pick(**options) if claimed <= {gpu.key for gpu in gpus} else None
        if pick is None or {device.key for device in pick.devices} != claimed:
            raise Error(f"{keys} was claimed, but {gpus.runtime} does not show that to this process; claim before any "
                        "GPU library is used", "refused")
        return pick

    def _failure(self, placement: dict[str, Any], started: List | None) -> Error:
        """The error for a tool that has ended with no reply."""
        status, said = self.tool.status, self.tool.output.decode(errors="replace").strip()
        warnings, found, message = f"\n{said}".rpartition("\nvisdev: ")
        if not found:
            return Error(f"`visdev claim` ended with status {status}: {said or 'it gave no message'}",
                         "argument" if status == 2 else "internal")
        # The exit status does not tell the kinds of error apart, and is lost if SIGCHLD is ignored. A mistake in the
        # request fails in the library too, with the same sentence.
        try:
            (started or visible(**self._query)).pick(**_for_library(placement))
        except Error as error:
            if str(error) == message:
                return error
        if started is not None:
            message += (f"\n{started.runtime} has already started in this process, so only the GPUs that it shows "
                        "can be claimed")
        return WrongValue(message + warnings) if status == 2 else Error(message + warnings, "refused")


class _Variables:
    """Changes this process's environment, and puts it back."""

    def __init__(self) -> None:
        # Each variable's value in os.environ, and for C code. The two differ if C code has set the variable.
        self._saved: dict[str, tuple[str | None, str | None]] = {}

    def change(self, change: Change) -> None:
        for name in (*change.set, *change.unset):
            self._saved.setdefault(name, (os.environ.get(name), getenv(name)))
            self._put(name, change.set.get(name), change.set.get(name))

    def restore(self) -> None:
        for name, values in self._saved.items():
            self._put(name, *values)
        self._saved.clear()

    @staticmethod
    def _put(name: str, in_python: str | None, in_c: str | None) -> None:
        if in_python is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = in_python
        if in_c is None:
            os.unsetenv(name)
        else:
            os.putenv(name, in_c)


class _Tool:
    """A `visdev claim` process."""

    def __init__(self) -> None:
        self._process: Popen[bytes] | None = None
        # Both ends of the tool's input. With the reading end open here, a write cannot raise SIGPIPE.
        self._input: tuple[int, ...] = ()
        self._has_claim = False
        self.output = b""
        self.status: int | None = None

    def ask(self, flags: list[str]) -> dict[str, Any] | None:
        """Starts the tool, and waits for its reply. None if it has ended instead, leaving `status` and `output`."""
        import json
        import subprocess

        path = own_tool() or getenv("VISDEV_HELPER") or "visdev"
        try:
            self._input = os.pipe()
            # In a session of its own, the tool outlives a Ctrl-C and can still release the claim.
            self._process = subprocess.Popen([path, "claim", *flags], bufsize=0, stdin=self._input[0],
                                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True)
        except OSError as error:
            raise Error(f"visdev.claim() cannot start the visdev tool: {error}", "input") from error
        assert self._process.stdout is not None
        self.output = b""
        while chunk := self._process.stdout.read(65536):
            self.output += chunk
            for line in self.output.split(b"\n")[:-1]:
                if line.startswith(b'{"format":'):
                    self._has_claim = True
                    reply: dict[str, Any] = json.loads(line)
                    return reply
        self.status = self._process.wait()
        return None

    def release(self) -> None:
        """Releases the claim or leaves the queue, and waits until that is done."""
        import signal
        import warnings

        process, had_claim = self._process, self._has_claim
        try:
            if self._input:
                os.write(self._input[1], b"\n")
            if process is not None:
                process.send_signal(signal.SIGCONT)  # A stopped tool would never end.
                process.wait()
        finally:
            self._close()
        if process is not None and process.returncode and had_claim:
            warnings.warn(f"`visdev claim` ended with status {process.returncode}, so its GPUs may stay claimed until "
                          "this process ends", RuntimeWarning, stacklevel=5)

    def disown(self) -> None:
        if self._process is not None:
            self._process.returncode = 0  # Otherwise Popen warns that the tool is still running.
        self._close()

    def _close(self) -> None:
        process, ends = self._process, self._input
        self._process, self._input, self._has_claim = None, (), False
        for end in ends:
            os.close(end)
        if process is not None and process.stdout is not None:
            process.stdout.close()
