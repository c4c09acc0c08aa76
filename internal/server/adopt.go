package server

// hosted returns the parts of a log that this node owns, its own or an adopted one, or nil.
func (s *Server) hosted(id string) *Server {
	if id == s.store.ID() {
		return s
	}
	found, _ := s.guests.Load(id)
	guest, _ := found.(*Server)
	return guest
}
