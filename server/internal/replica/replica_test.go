package replica_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/memnet"
	"github.com/conclave-go/conclave/server/internal/replica"
	"github.com/conclave-go/conclave/server/internal/vfs/memfs"
	"github.com/conclave-go/conclave/server/internal/zab"
)

// A member's state is its requests, joined.
type member struct {
	*replica.Replica
	cfg  replica.Config
	disk *memfs.FS

	mu       sync.Mutex
	state    []byte
	tags     []uint64
	restores int
	stall    chan struct{} // holds up the writing of snapshots
}

// slowRequest takes longer to apply than a peer may be silent.
const slowRequest = "slow"

func (m *member) Apply(entries []replica.Entry) {
	if slices.ContainsFunc(entries, func(e replica.Entry) bool { return string(e.Data) == slowRequest }) {
		time.Sleep(14 * time.Second)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range entries {
		if e.Kind != zab.KindRequest {
			continue
		}
		if m.state = append(m.state, e.Data...); e.Tag != 0 {
			m.tags = append(m.tags, e.Tag)
		}
	}
}

type view struct {
	state []byte
	stall chan struct{}
}

func (v view) WriteTo(w io.Writer) (int64, error) {
	if v.stall != nil {
		<-v.stall
	}
	return bytes.NewReader(v.state).WriteTo(w)
}

func (m *member) Snapshot() io.WriterTo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return view{m.state, m.stall}
}

func (m *member) Restore(_ replica.Zxid, r io.Reader) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.restores++
	m.state, err = io.ReadAll(r)
	return err
}

func (m *member) Digest() uint64            { return crc64.Checksum(m.held(), crc64.MakeTable(crc64.ISO)) }
func (*member) Changed(replica.State)       {}
func (*member) Stamp(request []byte) []byte { return request }
func (*member) Heard(replica.ID, []byte)    {}

func (m *member) held() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

type ensemble struct {
	t       *testing.T
	network memnet.Network
	members []*member
}

func inEnsemble(t *testing.T, size int, cfg replica.Config, test func(t *testing.T, e *ensemble)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		e := &ensemble{t: t}
		for i := range size {
			cfg.Members = append(cfg.Members, replica.Member{ID: replica.ID(i), Addr: fmt.Sprintf("member%d:2888", i)})
		}
		cfg.Dir, cfg.Dial = "data", func(ctx context.Context, addr string) (net.Conn, error) { return e.network.Dial(ctx, "tcp", addr) }
		for i := range size {
			cfg.ID = replica.ID(i)
			e.members = append(e.members, &member{cfg: cfg, disk: memfs.New()})
			e.start(e.members[i])
		}
		e.settle()
		test(t, e)
	})
}

func (e *ensemble) start(m *member) {
	cfg := m.cfg
	cfg.FS, cfg.Listener, m.state, m.tags = m.disk, check.Must(e.network.Listen(cfg.Members[cfg.ID].Addr))(e.t), nil, nil
	r := check.Must(replica.Open(cfg, m))(e.t)
	m.Replica = r
	e.t.Cleanup(func() { r.Close() })
}

// settle lets fake time pass until every timeout has run its course.
func (*ensemble) settle() {
	<-time.After(15 * time.Second)
	synctest.Wait()
}

// withRole returns the members that serve in a role.
func (e *ensemble) withRole(role zab.Role) []*member {
	synctest.Wait()
	found := slices.DeleteFunc(slices.Clone(e.members), func(m *member) bool { return m.Status().Role != role })
	if len(found) == 0 {
		e.t.Fatalf("no member is a %v", role)
	}
	return found
}

func (e *ensemble) leader() *member   { return e.withRole(zab.Leading)[0] }
func (e *ensemble) follower() *member { return e.withRole(zab.Following)[0] }

func (m *member) write(ctx context.Context, data string) error {
	term := m.Status().Term
	return errors.Join(m.Propose(ctx, term, 1, []byte(data)), m.Confirm(ctx, term))
}

func (e *ensemble) wantEverywhere(state string) {
	e.t.Helper()
	synctest.Wait()
	for _, m := range e.members {
		if got := m.held(); string(got) != state {
			e.t.Fatalf("member %d holds %.80q (%d bytes), want %.80q (%d bytes)", m.cfg.ID, got, len(got), state, len(state))
		}
	}
}

func TestAcknowledgedWritesSurviveAPowerCutEverywhere(t *testing.T) {
	for _, size := range []int{1, 3, 5, 7} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			inEnsemble(t, size, replica.Config{SnapshotBytes: 200, Secret: "sixteen bytes or more"}, func(t *testing.T, e *ensemble) {
				want := ""
				for i := range 50 {
					check.OK(t, e.members[i%size].write(t.Context(), fmt.Sprint(i, ",")))
					want += fmt.Sprint(i, ",")
				}
				for _, m := range e.members {
					m.disk = m.disk.Crash(nil)
				}
				for _, m := range e.members {
					m.Close()
				}
				for _, m := range e.members {
					e.start(m)
				}
				e.settle()
				e.wantEverywhere(want)
			})
		})
	}
}

func TestCloseDrainsAndHandsOverWithoutATimeout(t *testing.T) {
	inEnsemble(t, 3, replica.Config{}, func(t *testing.T, e *ensemble) {
		old, began := e.leader(), time.Now()
		for tag := range uint64(100) {
			check.OK(t, old.Propose(t.Context(), old.Status().Term, tag+1, []byte("x")))
		}
		check.OK(t, old.Close())
		if len(old.tags) != 100 || !slices.IsSorted(old.tags) {
			t.Fatalf("the tags came back as %v", old.tags)
		}
		check.OK(t, e.leader().write(t.Context(), "y"))
		if waited := time.Since(began); waited != 0 {
			t.Fatalf("the next write came after %v", waited)
		}
		check.Is(t, old.write(t.Context(), "z"), replica.ErrNotServing)
	})
}

func TestStalledSnapshotDoesNotStallTheLeader(t *testing.T) {
	inEnsemble(t, 3, replica.Config{}, func(t *testing.T, e *ensemble) {
		leader, wiped := e.leader(), e.follower()
		check.OK(t, wiped.Close())
		megabyte := string(make([]byte, 1<<20))
		for range 18 { // more than the leader keeps of its log
			check.OK(t, leader.write(t.Context(), megabyte))
		}
		leader.mu.Lock()
		leader.stall = make(chan struct{})
		leader.mu.Unlock()
		wiped.disk = memfs.New()
		e.start(wiped)
		e.settle()
		check.OK(t, leader.write(t.Context(), "meanwhile"))
		if wiped.Status().Serving() {
			t.Fatal("a member serves before it has the snapshot")
		}
		close(leader.stall)
		e.settle()
		check.OK(t, wiped.write(t.Context(), "after"))
		e.wantEverywhere(strings.Repeat(megabyte, 18) + "meanwhileafter")
		if wiped.restores != 1 || e.leader() != leader {
			t.Fatalf("%d restores, and member %d leads", wiped.restores, e.leader().cfg.ID)
		}
	})
}

func TestLeaderWithAHungDiskStepsDown(t *testing.T) {
	inEnsemble(t, 3, replica.Config{}, func(t *testing.T, e *ensemble) {
		hung, recovers := e.leader(), make(chan struct{})
		hung.disk.Before(func(string, string) error { <-recovers; return nil })
		check.Is(t, hung.write(t.Context(), "a"), replica.ErrNotServing)
		check.OK(t, e.leader().write(t.Context(), "b"))
		close(recovers)
		e.settle()
		e.wantEverywhere("ab")
	})
}

func TestFullDiskAcknowledgesNothing(t *testing.T) {
	inEnsemble(t, 1, replica.Config{}, func(t *testing.T, e *ensemble) {
		m := e.leader()
		m.disk.Before(func(string, string) error { return syscall.ENOSPC })
		check.Is(t, m.write(t.Context(), "lost"), replica.ErrNotServing)
		check.Is(t, m.Close(), syscall.ENOSPC)
		e.wantEverywhere("")
	})
}

func TestDivergedMemberStops(t *testing.T) {
	inEnsemble(t, 3, replica.Config{}, func(t *testing.T, e *ensemble) {
		odd := e.leader()
		odd.Apply([]replica.Entry{{Data: []byte("never logged")}})
		check.OK(t, odd.write(t.Context(), "a"))
		e.settle()
		check.Is(t, odd.Err(), zab.ErrDiverged)
		check.OK(t, e.leader().write(t.Context(), "b"))
	})
}

func TestSubmissionsWaitForRoom(t *testing.T) {
	inEnsemble(t, 1, replica.Config{}, func(t *testing.T, e *ensemble) {
		m, recovers := e.leader(), make(chan struct{})
		m.disk.Before(func(string, string) error { <-recovers; return nil })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		term, accepted := m.Status().Term, 0
		for ; m.Propose(ctx, term, 0, []byte("x")) == nil; accepted++ {
			if accepted > 100_000 {
				t.Fatal("the queue has no bound")
			}
		}
		check.Is(t, m.Propose(t.Context(), term, 0, make([]byte, replica.MaxRequestBytes+1)), replica.ErrTooLarge)
		close(recovers)
		if check.OK(t, m.Confirm(t.Context(), term)); len(m.held()) != accepted {
			t.Fatalf("%d of %d were applied", len(m.held()), accepted)
		}
	})
}

// A quiet member applies on the goroutine that reads from its leader.
func TestSlowApplyCostsNoTerm(t *testing.T) {
	inEnsemble(t, 3, replica.Config{}, func(t *testing.T, e *ensemble) {
		var terms []replica.Term
		for _, m := range e.members {
			terms = append(terms, m.Status().Term)
		}
		check.OK(t, e.leader().write(t.Context(), slowRequest))
		e.settle()
		for i, m := range e.members {
			check.Equal(t, m.Status().Term, terms[i])
		}
		e.wantEverywhere(slowRequest)
	})
}

type slowWriter struct{ net.Conn }

func (c slowWriter) Write(b []byte) (int, error) {
	time.Sleep(50 * time.Millisecond)
	return c.Conn.Write(b)
}

func TestMembersThatDialEachOtherAtOnceServeInOneTerm(t *testing.T) {
	inEnsemble(t, 2, replica.Config{}, func(t *testing.T, e *ensemble) {
		// The lower's connection comes second, and its handshake ends first.
		lower, higher, dial := e.members[0], e.members[1], e.members[0].cfg.Dial
		lower.cfg.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			time.Sleep(10 * time.Millisecond)
			return dial(ctx, addr)
		}
		higher.cfg.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := dial(ctx, addr)
			return slowWriter{conn}, err
		}
		check.OK(t, errors.Join(lower.Close(), higher.Close()))
		e.start(lower)
		e.start(higher)
		e.settle()
		check.Equal(t, []replica.Term{lower.Status().Term, higher.Status().Term}, []replica.Term{1, 1})
	})
}
