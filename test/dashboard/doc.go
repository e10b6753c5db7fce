// Package dashboard tests the dashboard's pages, sessions and forms.
//
// The tests with the build tag browser need chromium. `make test-browser` runs them.
package dashboard
