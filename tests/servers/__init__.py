"""Real servers for tests and benchmarks: installed once, then run on loopback in a new folder."""
