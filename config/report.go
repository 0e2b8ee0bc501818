package config

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/hostpid"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/presence"
)

const (
	reportFormat = 1

	maxReaderID       = 128
	maxRefusals       = 100
	maxRefusalLength  = 500 // characters
	reportRetryPause  = time.Minute
	withdrawalTimeout = time.Second
)

// readersDir has one ephemeral node for each reader that reports. Its name starts with a dot, so
// no reader of a directory takes it for an entry. The nodes' names are random, so that a process
// which restarts under its old ID need not wait for its old session to time out.
func (s source) readersDir() string {
	if s.isDir {
		return core.Join(s.path, ".readers")
	}
	return core.Join(path.Dir(s.path), "."+path.Base(s.path)+".readers")
}

// A report is what a reader stores about itself.
type report struct {
	Format int       `json:"format"`
	ID     string    `json:"id"`
	Since  time.Time `json:"since"`
	// Runs is the snapshot's version.
	Runs Version `json:"runs"`
	Seen tally   `json:"seen"`
	// Refusals has the first of the Refused documents, by name.
	Refused  int       `json:"refused,omitempty"`
	Refusals []refusal `json:"refusals,omitempty"`
	// Fault is why nothing can be read.
	Fault string `json:"fault,omitempty"`
}

// A tally stands for the versions of a directory's documents, which are too many to list. Any
// write or deletion changes it.
type tally struct {
	Newest Version `json:"newest"`
	Sum    uint64  `json:"sum,string"`
}

// add leaves out an empty node, since only a reader that knew it before takes it for a document.
func (t *tally) add(data []byte, version Version) {
	if len(data) > 0 {
		t.Newest = max(t.Newest, version)
		t.Sum += uint64(version)
	}
}

type refusal struct {
	Name string `json:"name,omitempty"`
	// Version is zero if the document is missing, or could not be read.
	Version Version `json:"version"`
	Runs    Version `json:"runs"`
	Error   string  `json:"error"`
}

func abridge(err error) string { return fmt.Sprintf("%.*s", maxRefusalLength, err.Error()) }

// reportOf leaves the format, the ID and the time to the reporter.
func reportOf[T any](entries map[string]entry[T], fault error) (r report) {
	refused := map[string]entry[T]{}
	for name, e := range entries {
		r.Runs = max(r.Runs, e.good.Version)
		r.Seen.add(e.seen.Data, e.seen.Version)
		if e.err != nil {
			refused[name] = e
		}
	}
	r.Refused = len(refused)
	for _, name := range slices.Sorted(maps.Keys(refused))[:min(r.Refused, maxRefusals)] {
		e := refused[name]
		r.Refusals = append(r.Refusals, refusal{Name: name, Version: e.seen.Version, Runs: e.good.Version, Error: abridge(e.err)})
	}
	if fault != nil {
		r.Fault = abridge(fault)
	}
	return r
}

func (r report) sameNews(other report) bool {
	return r.Runs == other.Runs && r.Seen == other.Seen && r.Refused == other.Refused && r.Fault == other.Fault &&
		slices.Equal(r.Refusals, other.Refusals)
}

// A reporter keeps a reader's latest report stored. It has a goroutine of its own, so that a
// write which is slow or refused never delays a value.
type reporter struct {
	client *recipes.Client
	id     string
	path   string

	last    report      // that was offered
	pending chan []byte // has the latest that the goroutine has yet to take
}

func newReporter(client *recipes.Client, s source, id string) (*reporter, error) {
	if len(id) > maxReaderID {
		return nil, fmt.Errorf("%w: the reader's ID has %d bytes and the limit is %d", recipes.ErrInvalid, len(id), maxReaderID)
	}
	if id == "" {
		id = hostpid.Name(maxReaderID)
	}
	return &reporter{client: client, id: id, path: core.Join(s.readersDir(), rand.Text()), pending: make(chan []byte, 1)}, nil
}

// offer never waits. It is called by one goroutine at a time.
func (r *reporter) offer(next report) {
	if r.last.Format != 0 && next.sameNews(r.last) {
		return
	}
	next.Format, next.ID, next.Since = reportFormat, r.id, time.Now().UTC().Truncate(time.Millisecond)
	r.last = next
	data, _ := json.Marshal(next)
	select {
	case <-r.pending:
	default:
	}
	r.pending <- data
}

// run lasts until ctx ends, and then withdraws the report.
func (r *reporter) run(ctx context.Context) {
	node := r.place(ctx)
	if node == nil {
		return
	}
	for ctx.Err() == nil {
		select {
		case data := <-r.pending:
			_ = node.Set(ctx, data) // the node logs a refusal, and goes on trying
		case <-ctx.Done():
		}
	}
	withdrawal, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawalTimeout)
	defer cancel()
	_ = node.Remove(withdrawal) // if the service is out of reach, the client finishes this
}

// place stores the first report. It returns nil if ctx ends first.
func (r *reporter) place(ctx context.Context) *presence.Node {
	var data []byte
	select {
	case data = <-r.pending:
	case <-ctx.Done():
		return nil
	}
	for {
		node, err := presence.Keep(ctx, r.client, r.path, data)
		if err == nil || ctx.Err() != nil || errors.Is(err, recipes.ErrClosed) {
			return node
		}
		core.Of(r.client).Logger().Warn("cannot report which configuration is in use", "error", err)
		wakeup.Sleep(ctx, reportRetryPause)
		select {
		case data = <-r.pending:
		default:
		}
	}
}
