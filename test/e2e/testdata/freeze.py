"""Stops the daemon DELAY seconds into a step's change, or as the next change begins, and prints
the step as it then stands. The test cuts the power on that. Usage: freeze.py STEP WORDS DELAY"""
import json
import os
import signal
import sys
import time

STATUS = "/run/okenode/status.json"
name, words, delay = sys.argv[1], sys.argv[2], float(sys.argv[3])


def read():
    with open(STATUS) as file:
        report = json.load(file)
    return report["pid"], next((s for s in report.get("steps") or [] if s["name"] == name), {})


os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
print("watching", flush=True)
seen, began = None, None
while began is None or time.monotonic() < began + delay:
    time.sleep(0.01)
    if not os.path.exists(STATUS) or seen == (seen := os.stat(STATUS).st_ino):
        continue
    pid, step = read()
    if step.get("state") == "running" and words in step["message"]:
        began = began or time.monotonic()
    elif began:
        break
os.kill(pid, signal.SIGSTOP)
step = read()[1]
print(step["state"], step["message"].split(": ")[0], flush=True)
