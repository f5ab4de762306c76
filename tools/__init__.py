"""Development scripts behind `./dev`: lint, model exports, peers and benchmarks."""
