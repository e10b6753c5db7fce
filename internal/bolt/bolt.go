// Package bolt is how Muster opens a bbolt file, so that a damaged file gives an error and no stack trace.
package bolt

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
)

// ErrDamaged is in the error of a damaged file. Its text is worded to follow the file's name.
var ErrDamaged = errors.New("is damaged or cut short")

// Options returns the options to open a file with. They wait a second for the file's lock. They keep the list of free pages
// on disk, since bbolt would otherwise search for those pages in a goroutine that Guard cannot cover.
func Options() *bbolt.Options {
	return &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType}
}

// Guard runs a function that opens a file and reads it. bbolt meets damage with a panic or a memory fault, and Guard turns
// both into ErrDamaged. The function runs in a goroutine of its own, which it may end with runtime.Goexit.
func Guard(open func() error) (err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%w (%.100v)", ErrDamaged, cause)
			}
		}()
		debug.SetPanicOnFault(true)
		err = open()
	}()
	<-done
	return err
}
