"""Starts a worker for each GPU, which sees that GPU alone and is pointed at the NIC near it."""

import os
import subprocess
import sys

import visdev

gpus = visdev.visible()
for note in gpus.notes:
    if note.severity != "info":
        print(note, file=sys.stderr)

for pick in gpus.plan(len(gpus)).picks:
    env = dict(os.environ)
    gpus.bind(pick).apply(env)
    gpus.bind_nic(pick).apply(env)
    subprocess.run([sys.executable, "-c", "import visdev; print(visdev.visible()[0].uuid)"], env=env, check=True)
