// Package compat checks that this version keeps what each release offers, and that a federation can be upgraded from it.
//
// It builds the releases from git's history, so its tests have the build tag compat. Run them with `make compat`.
package compat
