"""Run `mindread live` from any Python since 3.6, such as PsychoPy's. Copy this file beside your experiment."""

import json
import subprocess


class Session:
    def __init__(self, *command):
        """Start the command, and wait until it is ready. `n_trials` says how many trials its log already has."""
        hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # on Windows, a console would take the keyboard
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, creationflags=hidden)
        self.n_trials = self._reply()["n_trials"]

    def ask(self, command, **fields):
        """Send suggest, observe or estimate, and return the reply."""
        self.process.stdin.write(json.dumps(dict(fields, command=command)).encode() + b"\n")
        self.process.stdin.flush()
        return self._reply()

    def close(self):
        self.process.communicate()

    def _reply(self):
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError("mindread live has stopped. Run its command in a terminal to see why.")
        reply = json.loads(line)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply
