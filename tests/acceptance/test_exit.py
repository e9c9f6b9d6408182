"""Stopping while a model is still loading."""

import subprocess
import sys

STOPPED_WHILE_LOADING = """
import asyncio, sys, threading
import onnxruntime
from onnxruntime.datasets import get_example
from context_engine.embedded.downloads import in_thread
from voice import cli

loading = threading.Event()

def load(model=get_example("sigmoid.onnx")):
    import numpy
    session, x = onnxruntime.InferenceSession(model), numpy.ones((3, 4, 5), "float32")
    while True:
        session.run(None, {"x": x})
        loading.set()

async def start():
    task = asyncio.create_task(in_thread(load))
    await asyncio.to_thread(loading.wait)
    task.cancel()

def app(*_, **__):
    asyncio.run(start())
    print("Stopped.", end="")
    sys.exit(130)

cli.app = app
cli.main()
"""


def test_native_code_left_running_does_not_abort_the_exit(home):
    command = [sys.executable, "-c", STOPPED_WHILE_LOADING]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (130, "Stopped."), done.stderr
