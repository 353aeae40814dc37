"""Runs the NumPyro model of estimation with diagonal and with dense masses, timing it by the CPU."""

import importlib
import json
import sys
import time
from types import SimpleNamespace

import numpy as np

given = json.load(sys.stdin)
sys.path.insert(0, given["folder"])
sys.dont_write_bytecode = True
peer = importlib.import_module("numpyro_peer")
peer.time = SimpleNamespace(perf_counter=time.process_time)
data, start = (
    [np.array(it, "f4") for it in given["data"]],
    {name: np.array(it, "f4") for name, it in given["start"].items()},
)
runs = {}
for name, is_dense in (("NumPyro", False), ("NumPyro, dense", True)):
    draws, seconds = peer.run(peer.estimation, data, start, is_dense, warmup=400, draws=1000, chains=2)
    runs[name] = seconds, draws.tolist()
print(json.dumps({"runs": runs, "priors": peer.ESTIMATION_PRIORS}))
