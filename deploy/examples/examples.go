// Package examples holds files to try Muster with.
package examples

import _ "embed" // for the fleet

//go:embed fleet.yaml
var fleet string

// Fleet returns fleet.yaml, which `muster dev` runs if it is given no other.
func Fleet() string { return fleet }
