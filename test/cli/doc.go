// Package cli tests what a user installs and types: the commands, their messages and output, and the API's examples.
package cli
