"""A differential fuzzer: random queries on laser tables against the stock executor on heap."""
