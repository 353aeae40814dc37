"""Every timing, one after another. Peers are installed on first use, each in an environment of its own.

python -m benchmarks.speed [--large]

It fails if a peer's answer differs from ours. Without MINDREAD_SHARED it leaves out the stroke maps. --large adds the
sizes that take minutes each. Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--large", action="store_true")
large = parser.parse_args().large
parts = {
    "observer": [],
    "observer_scaling": [],
    "live": [],
    "classifier": [],
    "classifier_scaling": ["--large"] if large else [],
    "study": [],
    "large_fits": [] if large else ["colours-60"],
    "features": ["usual", "large"] if large else [],
    "images": ["permutations", "join", "stroke", "many", "memory"] if large else [],
}
for name, options in parts.items():
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"{__package__}.{name}", *options], check=True)
