"""The parts of `benchmarks.oscillator_studies`."""
