// Package python installs the client in python/ outside the checkout, and runs its tests against real brokers.
//
// It needs the build tag python, git, and Debian's python3-yaml, python3-pathspec, python3-pip, python3-setuptools and
// python3-wheel.
package python
