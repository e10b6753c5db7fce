// Package harness runs Muster for the suites of test/ as its users do: real programs, in processes of their own, on
// loopback.
//
// A suite's TestMain must call [Main]. A test then starts a federation with [NewDev], [NewSite], [NewTrio] or
// [NewTLSSite], and types commands as a [User]. Whatever a test starts is stopped when it ends, and a test that has
// failed prints what its daemons wrote.
//
// The muster program is this tree's, unless the test chooses another [Program] for a User, a [Site] or a [Replica].
//
// Most functions fail the test themselves, so call them from the test's own goroutine.
package harness
