// Package speed holds the benchmarks of docs/performance.md that time whole programs. `make bench` runs them.
package speed
