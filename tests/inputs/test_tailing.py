"""Following a file: every record once, whatever happens to the file or the follower."""

import gzip
import shutil
import threading

import pytest

import saol_es
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_LINE_BYTES


def append(path, *ids, end=""):
    with path.open("a") as file:
        file.write("".join(f'{{"id": "{id}", "y": 1, "a": 2}}\n' for id in ids) + end)


class Follower:
    """A log that follows a file, and tells which ids have come since it was last asked."""

    def __init__(self, path, result_of):
        self.path, self.ledger, self._told = path, saol_es.open(":memory:"), 0
        self.result = lambda: result_of(self.ledger)

    def news(self):
        ids = self.result().column("id")
        news, self._told = "".join(ids[self._told :]), len(ids)
        return news

    def catch_up(self):
        assert self.ledger.follow(self.path, until_idle=True).repeats == 0
        return self.news()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "feed.jsonl"


@pytest.fixture
def follower(path, result_of):
    follower = Follower(path, result_of)
    with follower.ledger:
        yield follower


def test_a_half_written_line_waits_for_its_end(path, follower):
    with pytest.warns(UserWarning, match="does not exist"):
        assert follower.catch_up() == ""
    append(path, "a", end='{"id": "b", ')
    assert follower.catch_up() == "a"
    append(path, end='"y": 1, "a": 2}\n\nnot json\n')
    assert (follower.catch_up(), follower.catch_up()) == ("b", "")
    assert (follower.result().rejected_lines, follower.result().rejects[0].text) == ([4], "not json")


def test_it_waits_for_the_file_and_stops_when_told(path, follower):
    stop, writer = threading.Event(), threading.Timer(0.1, append, (path, "a"))
    writer.start()
    follower.ledger.follow(path, stop=stop, on_batch=lambda receipt: receipt.added and stop.set())
    assert follower.news() == "a"


def rename(path):
    old = path.rename(path.with_name("feed.jsonl.1"))
    append(old, "c")


def copy_and_truncate(path):
    append(path, "c")
    shutil.copy(path, path.with_name("feed.jsonl-20240131"))
    path.write_text("")


def rotate_twice(path):
    path.rename(path.with_name("feed.jsonl.2"))
    append(path.with_name("feed.jsonl.1"), "c")


def replace_with_longer_copy(path):
    copy = shutil.copy(path, path.with_name("partial"))
    append(copy, "c")
    copy.replace(path)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, rotate_twice, replace_with_longer_copy])
@pytest.mark.parametrize("restarts", [False, True])
def test_rotation_loses_and_repeats_nothing(path, follower, rotate, restarts):
    def go_on(receipt):
        if follower.news() == "a":
            append(path, "b")
            append(path.with_name("feed-2.jsonl"), "X")
            rotate(path)
            # The new file grows past the old offset.
            append(path, *"defg")
            if restarts:
                stop.set()

    stop = threading.Event()
    append(path, "a")
    receipt = follower.ledger.follow(path, stop=stop, until_idle=True, on_batch=go_on)
    assert (receipt.added, receipt.repeats, follower.catch_up()) == (
        (1, 0, "bcdefg") if restarts else (7, 0, "")
    )
    assert (follower.result().column("id"), follower.result().rejects) == (list("abcdefg"), [])


def test_a_long_outage_loses_nothing_that_was_compressed_meanwhile(path, follower):
    def rotate_and_compress(number, *ids):
        append(path, *ids)
        path.with_name(f"feed.jsonl.{number}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()

    rotate_and_compress(4, "X")
    append(path, "a")
    assert follower.catch_up() == "a"
    rotate_and_compress(3, "b")
    rotate_and_compress(2, "c")
    append(path.with_name("feed.jsonl.1"), "d")
    path.with_name("feed.jsonl.1.gz").write_bytes(b"half written")
    append(path, "e")
    assert (follower.catch_up(), follower.catch_up()) == ("bcde", "")


def test_the_old_file_is_followed_until_the_new_one_is_written_to(path, follower):
    append(path, "a")
    follower.catch_up()
    old = path.rename(path.with_name("yesterday"))
    path.touch()
    assert follower.catch_up() == ""
    append(old, "b", end='{"id": "c", "y": 1, "a": 2}')
    append(path, "d")
    assert follower.catch_up() == "bcd"


def test_truncation_with_no_copy_starts_again_with_a_warning(path, follower):
    append(path, *"ab")
    follower.catch_up()
    path.write_text("")
    append(path, *"cde")
    with pytest.warns(UserWarning, match="truncated or replaced after line 2"):
        assert follower.catch_up() == "cde"


def test_an_endless_line_is_rejected_once_across_restarts(path, follower):
    append(path, "a", end="x" * 2 * MAX_LINE_BYTES)
    assert follower.catch_up() == "a"
    assert [len(reject.text) for reject in follower.result().rejects] == [1_000]
    append(path, end="x" * 2 * MAX_LINE_BYTES + "\nbad\n")
    append(path, "b")
    assert (follower.catch_up(), follower.result().rejected_lines) == ("b", [2, 3])


def test_each_batch_of_a_backlog_is_committed_with_its_own_position(path, follower):
    def crash(receipt):
        raise KeyboardInterrupt

    append(path, *range(70_000))
    with pytest.raises(KeyboardInterrupt):
        follower.ledger.follow(path, until_idle=True, on_batch=crash)
    rest = follower.ledger.follow(path, until_idle=True)
    assert 0 < rest.rows == rest.added < saol_es.status(follower.ledger).rounds == 70_000


def test_other_formats_are_refused(tmp_path, follower):
    with pytest.raises(InputError, match="only a plain JSON Lines file"):
        follower.ledger.follow(tmp_path / "feed.csv", until_idle=True)


def test_a_key_called_outcome_is_the_outcome_and_no_expert(path, follower):
    path.write_text('{"id": "1", "context": {"gam": 4, "gbm": 6}, "outcome": 5.5}\n')
    follower.catch_up()
    assert follower.result().records == [{"id": "1", "gam": 4, "gbm": 6, "outcome": 5.5}]
