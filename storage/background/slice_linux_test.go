package background

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOnlyTheSliceChangesAndItIsPutBack(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	read := func() unix.SchedAttr {
		attr, err := unix.SchedGetAttr(thisThread, 0)
		require.NoError(t, err)
		return *attr
	}
	before := read()
	end := Begin()
	during := read()
	end()
	require.Equal(t, before, read())
	if before.Runtime != 0 && before.Policy == unix.SCHED_NORMAL { // an older kernel has no slices to tell of
		require.Greater(t, during.Runtime, before.Runtime)
	}
	during.Runtime = before.Runtime
	require.Equal(t, before, during)
}
