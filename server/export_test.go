package server

// What the four-letter words show, for tests that compare it exactly.

type (
	SessionInfo = sessionInfo
	WatchInfo   = watchInfo
)

func (s *Server) Connections() []connectionInfo { return s.listConnections() }
func (s *Server) Sessions() []SessionInfo       { return s.listSessions() }
func (s *Server) Watches() []WatchInfo          { return s.listWatches() }
func (s *Server) ResetTraffic()                 { s.resetTraffic() }
