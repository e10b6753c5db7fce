// Package compose kills, pauses, wipes and cuts off the containers of deploy/compose under load.
//
// Its tests need Docker and the build tag compose. `make harness` runs them.
package compose
