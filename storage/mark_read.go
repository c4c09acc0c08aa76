package storage

import "cmp"

// MarkDigest returns the offset that a key has reached, or zero, and the digest of the write that took it there.
func (s *Store) MarkDigest(key string) (int64, uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.marks.all[hashKey(key)]
	return m.to, m.digest
}

// MarksKnown returns nil if the marks show every commit that has returned and is stored.
// After one whose outcome is unknown, they may not.
func (s *Store) MarksKnown() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.failure, s.remote.unreachable())
}
