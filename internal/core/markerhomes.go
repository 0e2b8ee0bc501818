package core

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// A markerHome is a place where a client may be allowed to keep markers. It uses
// the first of its homes that it is not denied.
//
// Whoever can delete a marker can make another of that name, and so forge the
// outcome of a commit. Under ACLs the right to delete a node lies with its parent.
// So a client that has an ACL gives each marker a private directory, which nobody
// can delete while the marker is in it. The names of both are random, so that
// nobody can prepare either in advance.
type markerHome struct {
	dir string
	// private starts the names of the markers' own directories, if they have any.
	private string
}

// The ZooKeeper driver knows these names, and gives each directory its ACL.
var (
	// commonHome is the only one that the first release knows.
	commonHome  = markerHome{dir: SystemDir + "/writers"}
	privateHome = markerHome{dir: SystemDir, private: "private-"}
	// spareHome is for when SystemDir belongs to another user, as it does when a
	// client of the first release has made it with its own ACL.
	spareHome = markerHome{dir: "/", private: SystemDir[1:] + "-private-"}

	privateHomes = []markerHome{privateHome, spareHome}
)

func markerHomes(cfg backend.Config) []markerHome {
	switch {
	case cfg.ACL != nil:
		return privateHomes
	case cfg.User == "":
		return []markerHome{commonHome, privateHome, spareHome}
	}
	// Where rights go by prefix, a user's role may cover only its own part of the common home.
	ownHome := markerHome{dir: commonHome.dir + "/" + url.PathEscape(cfg.User)}
	if backend.CheckPath(ownHome.newPath()) != nil {
		return markerHomes(backend.Config{})
	}
	return []markerHome{commonHome, ownHome, privateHome, spareHome}
}

// isReserved reports whether a name in the root is the library's own.
func isReserved(name string) bool {
	return name == SystemDir[1:] || name == OffsetPath[1:] || strings.HasPrefix(name, spareHome.private)
}

func (h markerHome) newPath() string {
	dir := h.dir
	if h.private != "" {
		dir = Join(dir, h.private+uuid.NewString())
	}
	return dir + "/" + uuid.NewString()
}

// createMarker starts with the home that it last used.
func (c *Client) createMarker(ctx context.Context) (_ *marker, err error) {
	p := &c.markers
	last := int(p.home.Load())
	for i := range p.homes {
		home := (last + i) % len(p.homes)
		var m *marker
		m, err = c.createMarkerIn(ctx, p.homes[home])
		if err == nil {
			p.home.Store(int32(home))
		}
		if !errors.Is(err, backend.ErrPermission) {
			return m, err
		}
	}
	if _, noSession := c.current(); noSession != nil { // the client itself is refused
		return nil, err
	}
	return nil, fmt.Errorf("%w; this write keeps a marker, so the client must be allowed to create in %s (see docs/permissions.md)",
		backend.ErrPermission, SystemDir)
}

func (c *Client) createMarkerIn(ctx context.Context, home markerHome) (*marker, error) {
	for {
		m := &marker{path: home.newPath()}
		results, err := c.Nodes().Commit(ctx, backend.Create(m.path, m.nextStamp(), backend.Persistent))
		if err == nil {
			m.version = results[0].Version
			return m, nil
		}
		if !errors.Is(err, backend.ErrUnknownOutcome) {
			return nil, err
		}
		c.deleteMarkerLater(m)
	}
}

// A collector gives up after this many markers in a row that are in use, or that
// are other users'. The latter may be many more than the client's own.
const (
	collectSample = 16
	foreignSample = 1024
)

// collectMarkers removes what crashed writers left. Every client that writes
// takes a small sample now and then, and goes on while it finds garbage.
func (c *Client) collectMarkers(ctx context.Context) {
	for ctx.Err() == nil {
		own := c.markers.homes[c.markers.home.Load()]
		c.collectIn(ctx, commonHome)
		if own != commonHome {
			c.collectIn(ctx, own)
		}
		wakeup.Sleep(ctx, markerLifetime)
	}
}

func (c *Client) collectIn(ctx context.Context, home markerHome) {
	entries, _ := c.Nodes().List(ctx, home.dir, nil)
	entries = slices.DeleteFunc(entries, func(e backend.Entry) bool { return !strings.HasPrefix(e.Name, home.private) })
	rand.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	inUse, foreign := 0, 0
	for _, entry := range entries {
		err := c.collectMarker(ctx, home, entry.Name)
		switch {
		case err == nil:
			inUse, foreign = 0, 0
		case errors.Is(err, backend.ErrPermission):
			foreign++
		default:
			inUse++
		}
		if inUse == collectSample || foreign == foreignSample {
			return
		}
	}
}

var errMarkerInUse = errors.New("the marker is not known to be garbage")

func (c *Client) collectMarker(ctx context.Context, home markerHome, name string) error {
	marker := Join(home.dir, name)
	if home.private != "" { // The service removes that directory once it is empty.
		inside, err := c.Nodes().List(ctx, marker, nil)
		if len(inside) == 0 {
			return err
		}
		marker = path.Join(marker, inside[0].Name)
	}
	node, err := c.Nodes().Get(ctx, marker, nil)
	if err != nil {
		return err
	}
	var written, writes int64
	_, err = fmt.Sscanf(string(node.Data), markerFormat, &written, &writes)
	if err != nil || time.Since(time.Unix(written, 0)) < markerLifetime {
		return errMarkerInUse
	}
	_, err = c.Nodes().Commit(ctx, backend.Delete(marker).If(node.Version))
	return err
}
