"""Speed and memory. Run `make benchmark`, or `python -m benchmarks NAME...` for some of them."""
