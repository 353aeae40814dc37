"""From a stimulus on one feature to a noisy percept, and from that to an estimate."""
