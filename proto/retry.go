package proto

import (
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The metadata that makes a retry safe.
const (
	// IdempotencyKeyHeader names a write, so that a node carries it out once however often it is sent.
	IdempotencyKeyHeader = "idempotency-key"
	// NodeHeader holds the id, from Ingress.Identify, of the only node that may carry out the call.
	NodeHeader = "hotfoot-node"
)

// OnceKeyPrefix begins an idempotency key that is only ever sent to one log, which therefore need not ask the others about it.
const OnceKeyPrefix = "hotfoot-once:"

// Refuse returns an UNAVAILABLE error with a Refusal. Use it only for a call that has had no effect.
func Refuse(message string) error {
	s, _ := status.New(codes.Unavailable, message).WithDetails(&Refusal{}) // fails only for the code OK
	return s.Err()
}

// IsRefusal reports whether err carries a Refusal.
func IsRefusal(err error) bool {
	for _, detail := range status.Convert(err).Details() {
		if _, ok := detail.(*Refusal); ok {
			return true
		}
	}
	return false
}

const sequencePrefix = "hotfoot-sequence:"

// SequenceKey returns the idempotency key of a write from a sender that numbers its writes in rising order, and
// makes one at a time. A node need only remember such a sender's highest number, which it can do for long.
func SequenceKey(sender string, n int64) string {
	return sequencePrefix + sender + ":" + strconv.FormatInt(n, 10)
}

// ParseSequenceKey reads what SequenceKey wrote. It returns false for any other key.
func ParseSequenceKey(key string) (sender string, n int64, ok bool) {
	rest, ok := strings.CutPrefix(key, sequencePrefix)
	sender, number, _ := strings.Cut(rest, ":")
	parsed, err := strconv.ParseUint(number, 10, 62)
	return sender, int64(parsed), ok && err == nil
}
