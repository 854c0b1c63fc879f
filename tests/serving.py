"""The service on a thread, with a client of it."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import httpx
from servers import wait_until

import saol_es


def client_of(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=120, verify=False)


@contextmanager
def served(log, **options):
    stop, url = threading.Event(), Future()
    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(saol_es.serve, log, port=0, stop=stop, on_ready=url.set_result, **options)
        try:
            wait_until(lambda: url.done() or (ended.done() and ended.result()), 300)
            with client_of(url.result()) as client:
                yield client
        finally:
            stop.set()
        ended.result()
