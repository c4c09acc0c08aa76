package storage

import (
	"errors"
	"fmt"
)

// What callers tell apart with errors.Is. A commit that fails with any error but ErrFailed has stored nothing.
var (
	ErrClosed    = errors.New("the store is closed")
	ErrFailed    = errors.New("the store has stopped, and the outcome of its last write is unknown")
	ErrNoTable   = errors.New("no such table")
	ErrNoCursor  = errors.New("no such cursor")
	ErrGone      = errors.New("the rows have expired and are deleted")
	ErrAltered   = errors.New("a column was dropped or retyped, rows were deleted, or the log was restored, while the table was being read")
	ErrDiskFull  = errors.New("the disk is nearly full")
	ErrTableFull = errors.New("the table is at its disk cap")
	ErrCorrupt   = errors.New("damaged data")
	// ErrUnreachable means that the bucket does not answer. A write's error is ErrFailed too if it may yet be stored.
	ErrUnreachable = errors.New("the bucket is unreachable")
	// ErrCast means that a scan asked for a type that cannot hold a stored value, as a stale schema may.
	ErrCast = errors.New("wrong type")
	// ErrMarkReused means that a mark's key is stored with another digest.
	ErrMarkReused = errors.New("the key was already used for different content")
	// ErrMarkOverlap means that part of a write is already stored. Store.Mark says how much.
	ErrMarkOverlap = errors.New("part of the write is already stored")
)

// CorruptError says where a file is damaged. It is an ErrCorrupt.
type CorruptError struct {
	File   string
	Offset int64
	Reason string
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%v in %s at offset %d: %s", ErrCorrupt, e.File, e.Offset, e.Reason)
}

// Unwrap returns ErrCorrupt.
func (e *CorruptError) Unwrap() error { return ErrCorrupt }

// synced marks the error of an fsync as fatal. The kernel may have dropped the
// pages, so a second fsync could succeed without writing them.
func synced(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", ErrFailed, err)
	}
	return nil
}
