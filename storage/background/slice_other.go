//go:build !linux

package background

// Process does nothing on this system.
func Process() {}

func setSlice(int, uint64) {}
