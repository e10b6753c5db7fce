// Package mutants shows that the other suites can fail. It plants one-line bugs in production code, one at a time, through
// the -overlay flag of the go command, and requires that a suite catches each for the reason that it should.
//
// `make mutants` does that. Without its flag, the package only checks that every planted line is still there.
package mutants
