package subtree_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/backend"
	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/subtree"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/backends"
)

func TestMain(m *testing.M) { backends.Main(m) }

// exportOf goes through the file's text.
func exportOf(t *testing.T, client *recipes.Client, root string) *subtree.File {
	t.Helper()
	f, _, err := subtree.Export(t.Context(), client, root, subtree.ExportOptions{})
	check.OK(t, err)
	return decode(t, encode(t, f))
}

func encode(t *testing.T, f *subtree.File) string {
	t.Helper()
	var text bytes.Buffer
	check.OK(t, f.Encode(&text))
	return text.String()
}

func decode(t *testing.T, text string) *subtree.File {
	t.Helper()
	return check.Must(subtree.Decode(strings.NewReader(text)))(t)
}

func fixture(t *testing.T) string {
	return string(check.Must(os.ReadFile("../../internal/subtree/testdata/v1.json"))(t))
}

// betweenBackends runs a test for each ordered pair of backends.
func betweenBackends(t *testing.T, test func(t *testing.T, from, to *recipes.Client)) {
	backends.Run(t, func(t *testing.T, from *backends.Backend) {
		backends.Run(t, func(t *testing.T, to *backends.Backend) {
			t.Parallel()
			test(t, backends.New(t, from.Name).Connect(t).Client, to.Connect(t).Client)
		})
	})
}

func valuesIn(t *testing.T, client *recipes.Client, dir string) (values []string) {
	t.Helper()
	for _, name := range check.Must(client.Children(t.Context(), dir))(t) {
		values = append(values, string(check.Must(client.Get(t.Context(), dir+"/"+name))(t).Data))
	}
	return values
}

func TestDataAndCreationOrderMove(t *testing.T) {
	betweenBackends(t, func(t *testing.T, from, to *recipes.Client) {
		ctx := t.Context()
		nodes := [][2]string{
			{"", "top"}, {"/z", "\x00\xff\xfe"}, {"/a", ""}, {"/z/deep/er", "é\u2028\"\r\n"}, {"/a/1700000000", "no suffix"},
			{"/m", strings.Repeat("\x80", 100_000)},
		}
		for _, node := range nodes {
			check.Must(from.Create(ctx, "/app"+node[0], []byte(node[1]), recipes.Persistent))(t)
		}
		check.Must(from.Create(ctx, "/app/live", nil, recipes.Ephemeral))(t)
		check.Must(subtree.Import(ctx, to, exportOf(t, from, "/app"), "/new/home", subtree.ImportOptions{}))(t)

		var last int64
		for _, want := range nodes {
			got := check.Must(to.Get(ctx, "/new/home"+want[0]))(t)
			if string(got.Data) != want[1] || got.Created <= last {
				t.Errorf("%s has %.20q and was created at %d, after %d", want[0], got.Data, got.Created, last)
			}
			last = got.Created
		}
		check.Is(t, check.Err(to.Get(ctx, "/new/home/live")), recipes.ErrNotFound)
	})
}

func TestSequentialNodesStayAheadOfLaterOnes(t *testing.T) {
	betweenBackends(t, func(t *testing.T, from, to *recipes.Client) {
		ctx := t.Context()
		check.Must(from.Create(ctx, "/same", nil, recipes.Persistent))(t)
		for range 3 { // so that the numbers do not start at zero
			check.OK(t, from.Delete(ctx, check.Must(from.Create(ctx, "/same/item-", nil, recipes.PersistentSequential))(t)))
		}
		for _, value := range []string{"c", "b", "a"} {
			check.Must(from.Create(ctx, "/same/item-", []byte(value), recipes.PersistentSequential))(t)
			made := check.Must(from.Create(ctx, "/mixed/"+value+"-", []byte(value), recipes.PersistentSequential))(t)
			check.Must(from.Create(ctx, made+"/child", []byte("of "+value), recipes.Persistent))(t)
		}
		whole := exportOf(t, from, "/")

		// As if a first import had been interrupted.
		check.Must(subtree.Import(ctx, to, &subtree.File{Nodes: whole.Nodes[:len(whole.Nodes)-4]}, "/", subtree.ImportOptions{}))(t)
		if rest := check.Must(subtree.Import(ctx, to, whole, "/", subtree.ImportOptions{}))(t); rest.Created != 4 {
			t.Errorf("the second import: %v", rest)
		}
		if names := check.Must(from.Children(ctx, "/same"))(t); subtree.HasZnodes(ctx, from) && !slices.Equal(names, check.Must(to.Children(ctx, "/same"))(t)) {
			t.Errorf("%q were renamed without need", names)
		}
		for i, name := range check.Must(to.Children(ctx, "/mixed"))(t) {
			if got := valuesIn(t, to, "/mixed/"+name); !slices.Equal(got, []string{"of " + "cba"[i:i+1]}) {
				t.Errorf("%s has children with %q", name, got)
			}
		}
		for _, dir := range []string{"/same", "/mixed"} {
			check.Must(to.Create(ctx, dir+"/b-", []byte("later"), recipes.PersistentSequential))(t)
			if got := valuesIn(t, to, dir); !slices.Equal(got, []string{"c", "b", "a", "later"}) {
				t.Errorf("%s has %q", dir, got)
			}
		}
	})
}

func TestAQueueMoves(t *testing.T) {
	betweenBackends(t, func(t *testing.T, from, to *recipes.Client) {
		ctx, old, moved := t.Context(), queue.New[int](from, "/q"), queue.New[int](to, "/q")
		check.Must(old.PutBatch(ctx, []int{0, 1, 2, 3, 4, 5}))(t)
		check.OK(t, check.Must(old.Take(ctx))(t).Ack(ctx))
		check.Must(old.Take(ctx))(t) // still claimed
		check.Must(subtree.Import(ctx, to, exportOf(t, from, "/q"), "/q", subtree.ImportOptions{}))(t)
		check.OK(t, moved.Put(ctx, 6))
		for want := 1; want <= 6; want++ {
			claim := check.Must(moved.TryTake(ctx))(t)
			if check.OK(t, claim.Ack(ctx)); claim.Value != want {
				t.Fatalf("got item %d, want %d", claim.Value, want)
			}
		}
		check.Is(t, check.Err(moved.TryTake(ctx)), queue.ErrEmpty)
	})
}

func TestRefusedImportWritesNothing(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		ctx, client, f := t.Context(), b.Connect(t).Client, decode(t, fixture(t))
		check.Must(client.Put(ctx, "/app/shared", []byte("theirs")))(t)
		oversize := &subtree.File{Nodes: append(slices.Clone(f.Nodes), subtree.Record{Path: "/big", Value: subtree.ValueOf(make([]byte, backend.MaxValueSize+1))})}

		check.Is(t, check.Err(subtree.Import(ctx, client, f, "/app", subtree.ImportOptions{})), recipes.ErrExists)
		check.Is(t, check.Err(subtree.Import(ctx, client, oversize, "/other", subtree.ImportOptions{})), recipes.ErrTooLarge)
		check.Is(t, check.Err(subtree.Import(ctx, client, f, strings.Repeat("/d", backend.MaxPathDepth-1), subtree.ImportOptions{})), recipes.ErrInvalid)
		check.Is(t, check.Err(subtree.Import(ctx, client, f, "/", subtree.ImportOptions{})), recipes.ErrInvalid)
		if sum := check.Must(subtree.Import(ctx, client, f, "/other", subtree.ImportOptions{DryRun: true}))(t); sum.Created != len(f.Nodes) {
			t.Errorf("a dry run counted %v", sum)
		}
		if got := check.Must(check.Must(subtree.Read(ctx, client, "/", -1, nil))(t).Find(ctx, client, subtree.Filter{}, nil))(t); !slices.Equal(got, []string{"/", "/app", "/app/shared"}) {
			t.Errorf("the service has\n%s", got)
		}
	})
}

func TestVersion1Imports(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		client := b.Connect(t).Client
		sum := check.Must(subtree.Import(t.Context(), client, decode(t, fixture(t)), "/app", subtree.ImportOptions{KeepNames: true}))(t)
		want := fixture(t)
		if !b.HasZnodes() {
			want = strings.NewReplacer(`,"sequential":true`, "", `,"acl":"world:anyone:r"`, "").Replace(want)
		}
		if got := encode(t, exportOf(t, client, "/app")); got != want || (sum.DroppedACLs == 1) != !b.HasZnodes() {
			t.Errorf("after %v, got\n%s", sum, got)
		}
	})
}

func TestACLsMove(t *testing.T) {
	backends.RunOn(t, []string{backends.Embedded, backends.ZooKeeper}, func(t *testing.T, b *backends.Backend) {
		ctx, owner, stranger := t.Context(), b.Connect(t, recipes.WithCredentials("ann", "secret")).Client, b.Connect(t).Client
		for _, node := range [][2]string{{"/app/secret/a", "auth::cdrwa"}, {"/app/secret", "auth::cdrwa"}, {"/app/frozen/a", "auth::a,world:anyone:r"}, {"/app/frozen", "world:anyone:r"}} {
			check.Must(owner.Put(ctx, node[0], nil))(t)
			check.OK(t, owner.Znodes().SetACL(ctx, node[0], check.Must(backend.ParseACL(node[1]))(t)))
		}
		for _, root := range []string{"/app/secret", "/app/frozen"} { // unreadable, and with a masked digest
			_, _, err := subtree.Export(ctx, stranger, root, subtree.ExportOptions{})
			check.Is(t, err, recipes.ErrPermission)
		}
		f := exportOf(t, owner, "/app")
		for range 2 {
			check.Must(subtree.Import(ctx, owner, f, "/copy", subtree.ImportOptions{}))(t)
		}
		check.Is(t, check.Err(stranger.Get(ctx, "/copy/secret/a")), recipes.ErrPermission)
		if got := exportOf(t, owner, "/copy"); encode(t, &subtree.File{Nodes: got.Nodes}) != encode(t, &subtree.File{Nodes: f.Nodes}) {
			t.Errorf("got\n%swant\n%s", encode(t, got), encode(t, f))
		}
	})
}

func TestHighNumbersAreRenumbered(t *testing.T) {
	ctx, client := t.Context(), backends.New(t, backends.Embedded).Connect(t).Client
	f := decode(t, strings.Replace(fixture(t), "0000000007", "0000100001", 1))
	sum := check.Must(subtree.Import(ctx, client, f, "/app", subtree.ImportOptions{}))(t)
	if names := check.Must(client.Children(ctx, "/app/line"))(t); sum.Renumbered != 2 || !slices.Equal(names, []string{"b-0000000000", "a-0000000001"}) {
		t.Errorf("after %v, got %q", sum, names)
	}
}

func TestServersOwnNodesAreLeftOut(t *testing.T) {
	client := check.Must(recipes.Connect(t.Context(), "embedded://export"))(t)
	defer client.Close()
	check.OK(t, client.CommitOnce(t.Context(), recipes.Create("/a", nil, recipes.Persistent)))
	if f := exportOf(t, client, "/"); len(f.Nodes) != 1 {
		t.Errorf("got\n%s", encode(t, f))
	}
}

// afterPlanning is a progress bar that acts when the writing begins, which is its second start.
type afterPlanning struct {
	starts int
	act    func()
}

func (*afterPlanning) Add(int64) {}

func (a *afterPlanning) Set(int64, int64) {
	if a.starts++; a.starts == 2 {
		a.act()
	}
}

// A server does that by itself to another library's empty directory.
func TestANodeThatGoesBeforeItIsOverwrittenIsCreated(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		ctx, client := t.Context(), b.Connect(t).Client
		check.Must(client.Put(ctx, "/new", []byte("new")))(t)
		check.Must(client.Put(ctx, "/old", nil))(t)
		bar := &afterPlanning{act: func() { check.OK(t, client.Delete(ctx, "/old")) }}
		summary, err := subtree.Import(ctx, client, exportOf(t, client, "/new"), "/old", subtree.ImportOptions{Overwrite: true, Bar: bar})
		check.OK(t, err)
		check.Equal(t, summary, subtree.Summary{Created: 1})
		check.Equal(t, string(check.Must(client.Get(ctx, "/old"))(t).Data), "new")
	})
}
