// Package bolt is how Muster opens a bbolt file, so that one that is damaged gives an error and no stack trace.
package bolt

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
)

// ErrDamaged follows a file's name.
var ErrDamaged = errors.New("is damaged or cut short")

// Options keeps the list of free pages on disk. Otherwise bbolt finds them in a goroutine that Guard cannot cover.
func Options() *bbolt.Options {
	return &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType}
}

// Guard runs a function that opens a file and reads it. bbolt meets damage with a panic or a memory fault. The function
// may end its goroutine, which is its own.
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
