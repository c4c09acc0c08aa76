package background

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Process marks all the work of this process as long. New threads inherit that.
func Process() {
	threads, _ := os.ReadDir("/proc/self/task") // a sandbox may forbid it
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			setSlice(id, longSlice)
		}
	}
}

func setSlice(thread int, nanoseconds uint64) {
	if attr, err := unix.SchedGetAttr(thread, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = nanoseconds
		_ = unix.SchedSetAttr(thread, attr, 0) // a sandbox may forbid it, and older kernels ignore it
	}
}
