"""Runs poolfit, and kills it right after the first call to the API server that is the named step of a move.

python tests/support/dying.py STEP ARGUMENTS...
"""

import json
import os
import signal
import sys

from webhook.cli.main import main
from webhook.cluster.api import Api

STEPS = {
    "reserving": '"phase":"reserving"',
    "announced": '"phase":"announced"',
    "about to begin": '"round_at"',
    "released": '"pod-template-hash": null',
    "replaced": '"replacement":"',
    "settling": '"ready":[',
    "evicted": "/eviction {",
    "about to end": '"ending":"',
    "about to give back": '"-2147483648"',
}

if __name__ == "__main__":
    words, call = STEPS[sys.argv.pop(1)], Api.call

    def call_and_die(api, method, path, body=None, **more):
        answer = call(api, method, path, body, **more)
        if words in f"{path} {json.dumps(body)}".replace("\\", ""):
            os.kill(os.getpid(), signal.SIGKILL)
        return answer

    Api.call = call_and_die
    main()
