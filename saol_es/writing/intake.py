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
        # Of all the batches so far.
        self.receipt = Receipt()
        # Notes to commit with the next batch that has any rows, and a feed's position before and after it.
        self.notes: Notes = {}
        self.old_position: Notes = {}
        self.new_position: Notes = {}
        # The batch whose commit has been started, and not yet seen to its end.
        self._behind: Staged | None = None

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
        """Reduce each batch while the one before is committed. None means that the next is not ready.

        In a shared store a commit may lose to another writer's, so there each ends before the next begins.
        """
        try:
            for batch in batches:
                if batch and self._writer.store.shared:
                    self.take(batch)
                else:
                    self._advance(batch)
                if self._behind and self._behind.ending:
                    self._advance(None)
        finally:
            if self._behind:
                self._advance(None)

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

    def _advance(self, batch: Batch | None) -> None:
        """Stage `batch`, see the commit of the one behind to its end, then start that of `batch`."""
        writer, behind = self._writer, self._behind
        with writer.turn:
            writer.recover()
            with writer.guard:
                if not behind or writer.in_flight is not behind.transaction:
                    writer.wait()
                # If this fails, `behind` is left for the caller to see to its end.
                ahead = self._stage(batch) if batch else None
                self._behind = None
                writer.wait()
                if lost := behind and behind.transaction.ending and behind.transaction.ending.exception():
                    writer.cache.forget(ahead.transaction.touched if ahead else ())
                    raise lost
                if ahead:
                    writer.start_commit(ahead.transaction)
        if behind:
            self._confirm(behind)
        self._behind = ahead

    def _confirm(self, staged: Staged) -> None:
        self.receipt += staged.receipt
        if self._on_batch:
            self._on_batch(staged.receipt)
        if staged.ending:
            self.take_all(staged.batch.rest(staged.ending[0]))
            raise staged.ending[1]
