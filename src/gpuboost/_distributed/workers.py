"""Run one function on several workers at once, and let them combine values on the way."""

import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import distributed

from gpuboost._data.shards import Peers, Shared

_POLL_SECONDS = 0.2
LOST = "A Dask worker was lost, so the fit has stopped. Fit again, or resume from a checkpoint."
_MAILBOXES: "WeakValueDictionary[str, Mailbox]" = WeakValueDictionary()


@dataclass
class _Letter:
    step: int
    sender: int
    value: Any


class Mailbox:
    """An actor. Other workers post to it, and its own worker's task reads it in place."""

    def __init__(self, name: str) -> None:
        self.letters: dict[tuple[int, int], Any] = {}
        self.arrival = threading.Condition()
        self.is_open = True
        _MAILBOXES[name] = self

    async def post(self, letter: _Letter) -> None:
        with self.arrival:
            self.letters[letter.step, letter.sender] = letter.value
            self.arrival.notify()


class DaskPeers(Peers):
    """Combines by recursive doubling, in as many steps as the count of workers has bits."""

    def __init__(self, name: str, rank: int, actors: Sequence[Any]) -> None:
        self.rank, self.count = rank, len(actors)
        self._mailbox, self._actors, self._step = _MAILBOXES[f"{name}-{rank}"], actors, 0
        self._task = distributed.get_worker().state.tasks[f"{name}-{rank}-work"]
        self._sent: list[Any] = []

    def combine(self, value: Shared, operation: Callable[[Shared, Shared], Any]) -> Shared:
        self._step += 1
        self._check()
        # Workers past the last power of two lean on a partner below it.
        paired = 1 << (self.count.bit_length() - 1)
        partner = self.rank ^ paired
        if self.rank >= paired:
            self._send(partner, value)
            return self._receive(partner)
        if partner < self.count:
            value = operation(value, self._receive(partner))
        for other in (self.rank ^ (1 << bit) for bit in range(paired.bit_length() - 1)):
            self._send(other, value)
            value = operation(value, self._receive(other))
        if partner < self.count:
            self._send(partner, value)
        return value

    def _send(self, rank: int, value: Any) -> None:
        self._sent.append(self._actors[rank].post(_Letter(self._step, self.rank, value)))

    def _receive(self, rank: int) -> Any:
        mailbox, key = self._mailbox, (self._step, rank)
        with mailbox.arrival:
            while not mailbox.arrival.wait_for(lambda: key in mailbox.letters, _POLL_SECONDS):
                self._check()
            return mailbox.letters.pop(key)

    def _check(self) -> None:
        """Stop if the client has given up or gone, or a letter was not delivered."""
        if not self._mailbox.is_open or self._task.state not in ("executing", "long-running"):
            raise distributed.CancelledError
        while self._sent and self._sent[0].done():
            try:
                self._sent.pop(0).result()
            except Exception as error:
                raise RuntimeError(LOST) from error


def _work(
    function: Callable[..., Any], name: str, rank: int, actors: Sequence[Any], *arguments: Any
) -> Any:
    # Two fits that each held a thread that the other needs would wait for ever.
    distributed.secede()
    peers = DaskPeers(name, rank, actors)
    result = function(peers, *arguments)
    return result if rank == 0 else None


def on_workers(
    client: Any, function: Callable[..., Any], arguments: Mapping[str, Sequence[Any]]
) -> Any:
    """Call ``function(peers, *arguments[address])`` on each worker, and return one result."""
    name, addresses = f"gpuboost-{uuid.uuid4().hex}", list(arguments)
    futures = [
        client.submit(
            Mailbox, f"{name}-{rank}", actor=True, workers=[address], key=f"{name}-{rank}"
        )
        for rank, address in enumerate(addresses)
    ]
    try:
        actors = _results(client, futures, addresses)
        tasks = [
            client.submit(
                _work,
                function,
                name,
                rank,
                actors,
                *arguments[address],
                workers=[address],
                key=f"{name}-{rank}-work",
            )
            for rank, address in enumerate(addresses)
        ]
        futures = tasks + futures
        return _results(client, tasks, addresses)[0]
    except BaseException:
        # The scheduler does not always tell a running task that it is cancelled.
        client.run(_close_mailboxes, name, on_error="ignore")
        raise
    finally:
        client.cancel(futures, force=True)


def _close_mailboxes(name: str) -> None:
    for key, mailbox in list(_MAILBOXES.items()):
        mailbox.is_open &= not key.startswith(name)


def _results(client: Any, futures: list[Any], addresses: Sequence[str]) -> list[Any]:
    """Dask itself would wait for a lost worker to come back."""
    waiting = set(futures)
    while waiting:
        try:
            done, waiting = distributed.wait(waiting, _POLL_SECONDS, "FIRST_COMPLETED")
        except TimeoutError:
            done = set()
        except distributed.CancelledError as error:
            # The scheduler cancels what depends on data that it has lost.
            raise RuntimeError(LOST) from error
        if not set(addresses) <= client.nthreads().keys():
            raise RuntimeError(LOST)
        for future in done:
            if future.status != "finished":
                future.result()
    return [future.result() for future in futures]
