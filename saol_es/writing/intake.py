"""Committing one source's batches in order: each before it returns, or each while the next is reduced."""

from collections.abc import Callable, Iterable

from saol_es.model.errors import StaleWriteError, StoreError
from saol_es.storage.sealed import TIMEZONE
from saol_es.writing.commit.writer import Writer
from saol_es.writing.matching.incoming import Batch
from saol_es.writing.receipt import Receipt
from saol_es.writing.staging import Staged, Stager

Listener = Callable[[Receipt], None] | None
Notes = dict[tuple[str, str], bytes | None]


class Intake:
    def __init__(self, writer: Writer, stager: Stager, on_batch: Listener = None) -> None:
        self._writer, self._stager, self._on_batch = writer, stager, on_batch
        # Of all the batches so far, if there were any.
        self._receipt: Receipt | None = None
        # Notes to commit with the next batch that has any rows, and a feed's position before and after it.
        self.notes: Notes = {}
        self.old_position: Notes = {}
        self.new_position: Notes = {}

    @property
    def receipt(self) -> Receipt:
        """Of all the batches so far."""
        return self._receipt or Receipt()

    def take(self, batch: Batch) -> Staged:
        """Commit one batch before returning."""

        def attempt() -> Staged:
            for name, value in self.old_position.items():
                if self._writer.store.note(*name) != value:
                    raise StoreError(
                        f"another process is following {name[1]} into this log. One at a time may."
                    )
            staged = self._stage(batch)
            try:
                self._writer.commit(staged.transaction)
            except StaleWriteError:
                self._stager.undo(staged)
                raise
            return staged

        with self._writer.in_step():
            staged = self._writer.retrying(attempt, batch.streams)
        self._confirm(staged)
        return staged

    def take_all(self, batches: Iterable[Batch | None]) -> None:
        """Reduce each batch while the one before is committed. None means that the next is not ready."""
        behind: Staged | None = None
        source = iter(batches)
        while True:
            try:
                batch = next(source)
            except BaseException as ending:
                self._advance(behind, None)
                if isinstance(ending, StopIteration):
                    return
                raise
            behind = self._advance(behind, batch)
            if behind and behind.ending:
                self._advance(behind, None)

    def _stage(self, batch: Batch) -> Staged:
        staged = self._stager.stage(batch)
        change = staged.transaction.change
        if staged.receipt.rows > staged.receipt.rejected:
            change.notes |= self.notes
        if self._writer.log.settings.format > 2:
            change.notes.pop(TIMEZONE, None)  # It is a setting now.
        change.notes |= self.new_position
        change.expected_notes |= self.old_position
        return staged

    def _advance(self, behind: Staged | None, batch: Batch | None) -> Staged | None:
        """Stage `batch`, see the commit of `behind` to its end, then start the commit of `batch`."""
        writer, ahead, failure = self._writer, None, None
        with writer.turn:
            writer.recover()
            with writer.guard:
                if not behind or writer.in_flight is not behind.transaction:
                    writer.wait()
                try:
                    # The outer guard will not see a failure here, which is raised once `behind` is confirmed.
                    with writer.guard:
                        ahead = self._stage(batch) if batch else None
                except BaseException as error:
                    failure = error
                writer.wait()
                lost = behind and behind.transaction.ending and behind.transaction.ending.exception()
                if lost:
                    for staged in filter(None, (ahead, behind)):
                        self._stager.undo(staged)
                elif ahead:
                    writer.start_commit(ahead.transaction)
        if behind and lost:
            if not isinstance(lost, StaleWriteError):
                raise lost
            self.take(behind.batch)
            return self._advance(None, batch)
        if behind:
            self._confirm(behind)
        if batch and isinstance(failure, StaleWriteError):
            self.take(batch)
        elif failure:
            raise failure
        return ahead

    def _confirm(self, staged: Staged) -> None:
        self._receipt = self._receipt + staged.receipt if self._receipt else staged.receipt
        if self._on_batch:
            self._on_batch(staged.receipt)
        if staged.ending:
            self.take_all(staged.batch.rest(staged.ending[0]))
            raise staged.ending[1]
