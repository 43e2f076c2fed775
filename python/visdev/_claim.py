"""`visdev.claim`, which reserves GPUs for the duration of a `with` block.

The C library does not record claims, so this module runs the tool's hidden command `visdev claim` (src/cli/claim.rs) as
a child process:

1. On entering the block, `_ClaimProcess` starts the tool. The tool waits for free GPUs if asked to, and records a
   claim for its parent process in the ledger, the same file in which `visdev run` records its claims.
2. The tool prints one line of JSON with the environment variables that bind this process to the claimed GPUs.
   `_SavedEnvironment` sets those variables, and remembers the old values.
3. On leaving the block, the old values are restored, and a newline is written to the tool's standard input. The tool
   then releases the claim and exits. A newline also cancels a wait in the queue.

A process has only one environment, and a claim that is made under another claim's variables is nested inside that
claim. The open claims of a process therefore form one stack, `_ClaimStack`. Only the thread or asyncio task that made
the innermost claim may add another.
"""

from __future__ import annotations

import _thread
import os

from . import _arguments as convert
from ._errors import Error, WrongValue, wrong_type
from ._library import get_string, getenv
from ._list import List, bundled_tool, check_probe, visible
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

# Each vendor's main runtime, and a mask that it reads. Given the mask's name, visdev_started_reader() tells whether the
# runtime has started in this process.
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
    """Claims free GPUs for a `with` block and binds this process to them, as `visdev run` does for a program.

        with visdev.claim(wait=True) as pick:
            train(f"cuda:{pick.ordinal}")

    Entering the block sets the masks and the VISDEV_ variables, and gives a `Pick`. Leaving the block releases the GPUs
    and restores the variables. Warnings appear in the pick's notes, and are also issued as RuntimeWarnings.

    Args:
        gpus: the number of GPUs to claim
        wait: wait in a queue until enough GPUs are free. Without `wait`, an `Error` of the kind "refused" is raised if
            the user's other claims leave too few GPUs. A GPU that is unclaimed but busy, for example with another
            user's program, is then chosen last and with a warning.
        timeout: the longest time to wait, in seconds. A timeout implies `wait`.
        share: a number N allows up to N of the user's programs on each GPU, and True allows any number

    `List.pick` and `visible` describe the other options.

    A runtime that has already started in this process keeps the GPUs that it had. The claim then chooses among those
    GPUs, and the pick's ordinals are that runtime's.

    A claim that is nested inside the block chooses among the block's GPUs. While the block is open, a claim from
    another thread or asyncio task is refused, because a process has only one environment.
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
        # Both arguments may be iterators, which can be read only once, so they are converted to text now.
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
    # Validate the options with the library, whose error messages are clearer than the tool's usage message.
    convert.options(None, **query, **_library_options(placement))
    return _Claim(query, placement, _wait_flags(wait, timeout))


def _at_least(minimum: int, name: str, value: object) -> int:
    if (number := convert.integer(name, value)) < minimum:
        raise WrongValue(f"{name} must be at least {minimum}, not {number}")
    return number


def _library_options(placement: dict[str, Any]) -> dict[str, Any]:
    """Reduces `share` to a bool for the library. Only the tool can enforce a limit such as `share=2`."""
    return dict(placement, share=bool(placement["share"]))


def _wait_flags(wait: bool, timeout: float | None) -> list[str]:
    """Checks `timeout`, and returns the tool's flags for waiting."""
    if timeout is None:
        return ["--wait"] if wait else []
    if isinstance(timeout, bool) or not hasattr(timeout, "__float__"):
        raise wrong_type("timeout", "a number of seconds", timeout)
    if not (seconds := float(timeout)) >= 0:
        raise WrongValue(f"timeout must be a number of seconds that is 0 or more, not {timeout}")
    # The tool rejects infinity and any timeout that overflows its clock, so more than 10^9 s (31 years) means no limit.
    return ["--wait"] if seconds > 1e9 else [f"--wait-timeout={seconds}"]


def _to_flags(options: dict[str, Any]) -> list[str]:
    """Converts keyword options to the tool's flags, such as `local_rank=1` to "--local-rank=1"."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            flags.append(f"{flag}={value if name == 'share' else os.fsdecode(convert.option(name, value))}")
    return flags


class _ClaimStack:
    """The open claims of this process, from outermost to innermost.

    A claim is on the stack from before it starts to wait until it is released.
    """

    def __init__(self) -> None:
        self.claims: list[_Claim] = []
        self.lock = _thread.allocate_lock()
        # The claims that the current thread or asyncio task has entered. Some of those claims may have ended since.
        self._entered_here: ContextVar[tuple[_Claim, ...]] | None = None

    def push(self, new: _Claim) -> None:
        """Adds a claim. Raises an error if another thread or task made the innermost claim."""
        from contextvars import ContextVar

        with self.lock:
            self._entered_here = self._entered_here or ContextVar("visdev.claim", default=())
            if self.claims and self.claims[-1] not in self._entered_here.get():
                raise Error("another thread or task of this process is in visdev.claim(), and a process has only one "
                            "set of masks; use a process for each claim, or claim all the GPUs at once and give each "
                            "thread one of pick.devices", "refused")
            self.claims.append(new)
            self._entered_here.set(tuple(self.claims))

    def unwind(self) -> None:
        """Closes the claims whose blocks have ended, from the innermost outwards.

        A claim that still has an open claim inside it stays on the stack until the inner claim has been closed.
        """
        with self.lock:
            while self.claims and not self.claims[-1].is_in_block:
                self.claims.pop().close()

    def disown(self) -> None:
        """Forgets all claims in a forked child, which runs inside its parent's claims but must never release them."""
        for open_claim in self.claims:
            open_claim.tool.disown()
        self.claims, self.lock = [], _thread.allocate_lock()


_STACK = _ClaimStack()
os.register_at_fork(after_in_child=_STACK.disown)


class _Claim:
    """The context manager that `claim` returns.

    This is a class instead of a `contextlib.contextmanager` generator, so that a program can call `__enter__` alone to
    keep a claim until it exits. A generator would release the claim when it was garbage collected.
    """

    def __init__(self, query: dict[str, Any], placement: dict[str, Any], wait_flags: list[str]) -> None:
        self._query, self._placement, self._wait_flags = query, placement, wait_flags
        self._environment = _SavedEnvironment()
        self.tool = _ClaimProcess()
        self.is_in_block = False

    def __enter__(self) -> Pick:
        import warnings

        if self.is_in_block or self in _STACK.claims:
            raise WrongValue("this claim is already open; call visdev.claim() again for a new claim")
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
            # In a forked child the claim belongs to the parent, so only the child's environment is restored.
            self._environment.restore()

    def close(self) -> None:
        try:
            self._environment.restore()
        finally:
            self.tool.release()

    def _open(self) -> Pick:
        """Gets the claim from the tool, sets the environment variables, and returns the pick."""
        placement, started = self._placement, self._started_runtime_list()
        if started is not None:
            # The tool is a new process, and the masks may have changed since the runtime started. Set masks under which
            # the tool sees the same GPUs as the runtime in this process.
            selectors = placement["devices"]
            ordinals = range(len(started)) if selectors is None else started._find_ordinals(os.fsencode(selectors))
            placement = {**placement, "devices": [started[ordinal] for ordinal in ordinals]}
            self._environment.apply(started.narrow(started))

        reply = self.tool.start(["--meet=never", *self._wait_flags, *_to_flags(self._query), *_to_flags(placement)])
        if reply is None:
            raise self._error_from_tool(placement, started)
        self._environment.apply(Change._from_json(reply))

        pick = self._claimed_pick()
        started_notes = [note for note in pick.notes if note.code == "runtime-started"]
        pick.notes = (*map(Note._from_json, reply["notes"]), *started_notes)
        if self._placement["share"] is not False:
            pick.sharers = None  # Other programs may start or stop using a shared device at any time.
        return pick

    def _started_runtime_list(self) -> List | None:
        """Returns the GPUs of the runtime that the claim is for, or None if it has not started in this process."""
        started = [vendor for vendor, (name, mask) in _RUNTIMES.items() if get_string("started_reader", mask) == name]
        if not started or self._query["node"] is not None or not self._placement["devices_per_rank"]:
            return None
        # Ignore the caller's `probe` and ask the started runtime, because no file records which masks it has read.
        gpus = visible(**dict(self._query, probe="auto"))
        if gpus and gpus[0].vendor not in started:
            return None
        if not gpus or gpus.certainty == "unknown":
            gpus.pick()  # Always fails here, and raises the library's own error for such a list.
        if gpus.source != "runtime" or not all(gpu.key for gpu in gpus):
            raise Error(f"{gpus.runtime} has already started in this process, and its GPUs cannot be identified; "
                        "claim before any GPU library is used", "unknown-list")
        return gpus

    def _claimed_pick(self) -> Pick:
        """Returns the pick of the claimed devices, with the ordinals that they have now that the variables are set."""
        # Check again, because another thread may have started the runtime while this one was waiting.
        gpus = self._started_runtime_list() or visible(**self._query)
        options = {name: self._placement[name] for name in ("devices_per_rank", "local_rank", "local_size", "hbm")}
        keys = getenv("VISDEV_KEY")
        if keys is None:
            # The claimed devices have no keys, or the caller asked for no device.
            alone = {"local_rank": 0, "local_size": 1, "devices": getenv("VISDEV_ORDINAL")}
            return gpus.pick(**{**options, **alone}) if options["devices_per_rank"] else gpus.pick(**options)
        # As inside `visdev run`, the library's pick follows VISDEV_KEY, VISDEV_CPUS and VISDEV_NUMA.
        claimed = set(keys.split(","))
        pick = gpus.pick(**options) if claimed <= {gpu.key for gpu in gpus} else None
        if pick is None or {device.key for device in pick.devices} != claimed:
            raise Error(f"{keys} was claimed, but {gpus.runtime} does not show the same GPUs to this process; "
                        "claim before any GPU library is used", "refused")
        return pick

    def _error_from_tool(self, placement: dict[str, Any], started: List | None) -> Error:
        """Returns the error to raise after the tool has exited without a reply."""
        status, output = self.tool.status, self.tool.output.decode(errors="replace").strip()
        warnings, found, message = f"\n{output}".rpartition("\nvisdev: ")
        if not found:
            return Error(f"`visdev claim` ended with status {status}: {output or 'it gave no message'}",
                         "argument" if status == 2 else "internal")
        # The exit status does not identify the kind of error, and is lost if SIGCHLD is ignored. An invalid request
        # also fails in the library, with the same message, so repeat the request there to get the right kind.
        try:
            (started or visible(**self._query)).pick(**_library_options(placement))
        except Error as error:
            if str(error) == message:
                return error
        if started is not None:
            message += (f"\n{started.runtime} has already started in this process, so only the GPUs that it shows "
                        "can be claimed")
        return WrongValue(message + warnings) if status == 2 else Error(message + warnings, "refused")


class _SavedEnvironment:
    """Changes this process's environment variables, and restores them later."""

    def __init__(self) -> None:
        # For each variable, the original value in os.environ and the original value in the C environment. The two
        # differ if C code has set the variable.
        self._saved: dict[str, tuple[str | None, str | None]] = {}

    def apply(self, change: Change) -> None:
        for name in (*change.set, *change.unset):
            self._saved.setdefault(name, (os.environ.get(name), getenv(name)))
            self._set(name, change.set.get(name), change.set.get(name))

    def restore(self) -> None:
        for name, values in self._saved.items():
            self._set(name, *values)
        self._saved.clear()

    @staticmethod
    def _set(name: str, in_python: str | None, in_c: str | None) -> None:
        """Sets a variable in os.environ and in the C environment separately. None unsets the variable."""
        if in_python is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = in_python
        if in_c is None:
            os.unsetenv(name)
        else:
            os.putenv(name, in_c)


class _ClaimProcess:
    """The `visdev claim` child process that makes and releases one claim."""

    def __init__(self) -> None:
        self._process: Popen[bytes] | None = None
        # The read end and the write end of the pipe to the tool's standard input. This process keeps the read end open,
        # so that a write cannot raise SIGPIPE after the tool has exited.
        self._input: tuple[int, ...] = ()
        self._has_claim = False
        self.output = b""
        self.status: int | None = None

    def start(self, flags: list[str]) -> dict[str, Any] | None:
        """Starts the tool, waits for its JSON reply, and returns the parsed reply.

        Returns None if the tool exits without a reply. `status` and `output` then hold its exit status and messages.
        """
        import json
        import subprocess

        path = bundled_tool() or getenv("VISDEV_HELPER") or "visdev"
        try:
            self._input = os.pipe()
            # A new session keeps Ctrl-C from killing the tool, so that the tool can still release the claim.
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
        """Tells the tool to release the claim or to leave the queue, and waits until the tool has exited."""
        import signal
        import warnings

        process, had_claim = self._process, self._has_claim
        try:
            if self._input:
                os.write(self._input[1], b"\n")
            if process is not None:
                process.send_signal(signal.SIGCONT)  # If the tool has been stopped, it would otherwise never exit.
                process.wait()
        finally:
            self._close()
        if process is not None and process.returncode and had_claim:
            warnings.warn(f"`visdev claim` ended with status {process.returncode}, so its GPUs may stay claimed until "
                          "this process ends", RuntimeWarning, stacklevel=5)

    def disown(self) -> None:
        """Closes a forked child's copies of the pipes, without releasing the claim."""
        if self._process is not None:
            self._process.returncode = 0  # Otherwise Popen warns that the tool is still running.
        self._close()

    def _close(self) -> None:
        process, descriptors = self._process, self._input
        self._process, self._input, self._has_claim = None, (), False
        for descriptor in descriptors:
            os.close(descriptor)
        if process is not None and process.stdout is not None:
            process.stdout.close()
