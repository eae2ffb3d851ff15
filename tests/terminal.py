"""A terminal to type in and look at, in tmux."""

import re
import time

import pytest
from support import run, tool


class Terminal:
    def __init__(self, folder):
        tool("tmux", "-V")
        self.socket = folder / "tmux"
        self.tmux("new-session", "-d", "-x", 110, "-y", 24, "sh")

    def tmux(self, *words):
        return run(
            "tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words, env={"SHELL": "/bin/sh"}
        ).stdout

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern):
        for _ in range(150):
            if re.search(pattern, screen := self.screen()):
                return screen
            time.sleep(0.1)
        pytest.fail(f"no {pattern} in:\n{screen}")
