package lock_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/memnet"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/server"
)

type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestAReleaseWakesAtMostTwoWaiters(t *testing.T) {
	type lockFunc = func(context.Context) (*lock.Hold, error)
	for name, newLock := range map[string]func(*recipes.Client) lockFunc{
		"mutex":     func(c *recipes.Client) lockFunc { return lock.NewMutex(c, path).Lock },
		"writers":   func(c *recipes.Client) lockFunc { return lock.NewRWMutex(c, path).Lock },
		"semaphore": func(c *recipes.Client) lockFunc { return lock.NewSemaphore(c, path, 8).Lock },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var network memnet.Network
				listener := check.Must(network.Listen("server:2181"))(t)
				s := check.Must(server.Start(t.Context(), server.Config{DataDir: t.TempDir(), NoSync: true, Listener: listener}))(t)
				defer s.Close()

				requests := make([]atomic.Int32, 20)
				var line []<-chan check.Outcome[*lock.Hold]
				for i := range requests {
					c := check.Must(recipes.Connect(t.Context(), "zk://server", recipes.WithDialer(
						func(ctx context.Context, kind, address string) (net.Conn, error) {
							conn, err := network.Dial(ctx, kind, address)
							return countingConn{conn, &requests[i]}, err
						})))(t)
					defer c.Close()
					line = append(line, check.Go(t.Context(), newLock(c)))
					synctest.Wait()
				}
				for turn, next := range line {
					for i := range requests {
						requests[i].Store(0)
					}
					check.OK(t, check.Await(t, next).Unlock(t.Context()))
					synctest.Wait()
					woken := 0
					for i := turn + 1; i < len(requests); i++ {
						woken += min(1, int(requests[i].Load()))
					}
					if woken > 2 {
						t.Fatalf("release %d woke %d waiters", turn, woken)
					}
				}
			})
		})
	}
}
