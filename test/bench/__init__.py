"""The benchmarks and the demo. The TPC's data and queries come from packages at run time."""
