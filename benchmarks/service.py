"""Durable decisions over HTTP, beside the same server's empty handler. It needs `wrk`, to send the load.

python benchmarks/service.py [SECONDS]      the rate and the p99, with 64 connections
python benchmarks/service.py memory [N]     memory over a million requests
"""

import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from measuring import show, show_ratio

EMPTY = """
import sys, uvicorn

async def application(scope, receive, send):
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"{}"})

quietly = {"access_log": False, "log_level": "error", "proxy_headers": False, "server_header": False}
uvicorn.run(application, port=int(sys.argv[1]), lifespan="off", **quietly)
"""
# Each request has a new id and 10 experts. With outcomes, every other one settles an earlier decision.
LOAD = """
local count = 0
init = function(arguments) run, has_outcomes = arguments[1], arguments[2] == "outcomes" end
request = function()
    count = count + 1
    if has_outcomes and count % 2 == 0 and count > 2000 then
        local body = string.format('{"id":"%s-%d","outcome":50}', run, count - 1999)
        return wrk.format("POST", "/observe", nil, body)
    end
    local experts = {}
    for expert = 1, 10 do
        experts[expert] = string.format('"e%d":%.3f', expert, 45 + expert * math.random())
    end
    local body = string.format('{"id":"%s-%d","context":{%s}}', run, count, table.concat(experts, ","))
    return wrk.format("POST", "/decide", nil, body)
end
done = function(summary, latency)
    local errors = summary.errors
    local failures = errors.status + errors.timeout + errors.connect + errors.read + errors.write
    local seconds, p99 = summary.duration / 1e6, latency:percentile(99) / 1e3
    print(string.format("[%d,%f,%f,%d]", summary.requests, seconds, p99, failures))
end
"""


@contextmanager
def served(*command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, *command, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def load(script, url, seconds, *arguments):
    """The requests answered, their seconds, and the p99 in milliseconds."""
    command = ["wrk", "-t1", "-c64", f"-d{seconds}s", "--timeout=60s", f"-s{script}", url, "--", *arguments]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    *figures, failures = json.loads(output.splitlines()[-1])
    assert not failures, output
    return figures


def speed(script, ours, seconds=4):
    with served("-c", EMPTY) as empty:
        turns = [[load(script, url, seconds, f"t{turn}") for url in (ours, empty)] for turn in range(6)]
    mine, theirs = (
        [statistics.median(figure) for figure in zip(*side, strict=True)]
        for side in zip(*turns[1:], strict=True)
    )
    show_ratio("durable /decide, over an empty handler", mine[:2], theirs[:2])
    show(
        "its p99, over the empty handler's",
        f"{mine[2] / theirs[2]:.2f}x",
        f"{mine[2]:.1f} ms against {theirs[2]:.1f}",
    )


def memory(script, ours, requests=1_000_000):
    sent = 0
    for fifth in range(1, 6):
        while sent < requests * fifth / 5:
            sent += load(script, ours, 3, f"t{sent}", "outcomes")[0]
        with urlopen(f"{ours}/metrics") as reply:
            size = float(re.search(rb"\nprocess_resident_memory_bytes (\S+)", reply.read())[1])
        show(f"memory after {sent:,} requests", f"{size / 1e6:.0f} MB")


def main(*arguments):
    measure, arguments = (memory, arguments[1:]) if arguments[:1] == ("memory",) else (speed, arguments)
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "load.lua")).write_text(LOAD)
        with served("-m", "saol_es", "serve", f"{folder}/log.saol", "--port") as ours:
            urlopen(f"{ours}/health").close()
            measure(script, ours, *map(int, arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
