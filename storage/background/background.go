// Package background lets a request that wakes take a processor from long work, such as a seal or a query, at once.
//
// Linux otherwise lets a thread finish its time slice first, and looks at the clock only every few milliseconds. A
// request wakes a thread several times on its way. From version 6.12, a thread gives way to any with a shorter slice,
// so this package gives long work a longer one. Its share of the processor stays the same, and so it is never starved.
package background

import "runtime"

// Begin marks the calling goroutine's work as long, until it calls end.
func Begin() (end func()) {
	runtime.LockOSThread()
	setSlice(thisThread, longSlice)
	return func() {
		setSlice(thisThread, usualSlice)
		runtime.UnlockOSThread()
	}
}

const (
	thisThread = 0
	// In nanoseconds. The kernel's own choice is at most 3 ms.
	usualSlice, longSlice = 0, 6e6
)
