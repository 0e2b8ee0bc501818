package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/conclave-go/conclave/internal/wakeup"
)

// A listener waits for notifications on a connection that does nothing else, since one
// that is in a transaction would keep the server from emptying its queue of them.
//
// A notification has the number of a watch, or zero to ask for an audit. Any role can send
// one, and the worst that it can do so is cause a read. But a waiter acts on word that a node
// was deleted, so that comes with a seal, which only a role that can read the schema can make.
type listener struct {
	wanted bell // rung when there is a watch
	// After LISTEN the listener is unprobed, until an audit has sent it a notification
	// and found what fired before. It is hearing once one has come. Till then the session polls.
	unprobed, hearing atomic.Bool
}

func (s *session) keepListening() {
	select {
	case <-s.watches.listener.wanted:
	case <-s.ctx.Done():
		return
	}
	for pause := firstRedialPause; ; pause = min(2*pause, lastRedialPause) {
		if r := s.route.Load(); r.ctx.Err() == nil {
			err := s.listen(r)
			if s.watches.listener.hearing.Swap(false) && s.ctx.Err() == nil {
				s.log.Info("notifications have stopped; watches poll meanwhile", "error", err)
				pause = firstRedialPause
				s.heart.doubt.ring()
				s.watches.auditDue.ring()
			}
		}
		if !wakeup.Sleep(s.ctx, pause) {
			return
		}
	}
}

// listen returns when its connection fails.
func (s *session) listen(r *route) error {
	hosts := s.listenAt
	if len(hosts) == 0 {
		hosts = []address{r.at}
	}
	ctx, cancel := context.WithTimeout(r.ctx, openTimeout)
	defer cancel()
	c, err := firstToServe(ctx, hosts, s.dialAnd(func(ctx context.Context, c *conn) error {
		return c.script(ctx, fmt.Sprintf(`LISTEN "%[1]s.%[2]d"; LISTEN "%[1]s.all"`, s.schema, s.id))
	}), (*conn).close)
	if err != nil {
		return err
	}
	defer c.close()
	defer context.AfterFunc(r.ctx, c.abort)()
	c.onHint = s.hear
	s.watches.listener.unprobed.Store(true)
	s.watches.auditDue.ring()
	for err == nil {
		err = c.pg.WaitForNotification(context.Background())
	}
	return err
}

func (s *session) hear(payload string) {
	s.watches.listener.hearing.Store(true)
	number, seal, sealed := strings.Cut(payload, " ")
	if id, _ := strconv.ParseInt(number, 10, 64); id > 0 {
		s.watches.fire(id, sealed && seal == s.sealOf(id))
	} else {
		s.watches.auditDue.ring()
	}
}

// sealOf returns what the schema sends with a watch's number if its node was deleted.
func (s *session) sealOf(watch int64) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d", s.installation, s.id, watch))
	return hex.EncodeToString(sum[:16])
}
