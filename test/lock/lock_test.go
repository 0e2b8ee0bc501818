package lock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/helpers/locktest"
)

const path = locktest.Path

// crowd runs a few goroutines on each of a few clients, and returns the most
// that were inside at once.
func crowd(t *testing.T, b *backends.Backend, do func(*recipes.Client, func(context.Context, *lock.Hold) error) error) int32 {
	var inside, most atomic.Int32
	var group errgroup.Group
	for range 3 {
		client := b.Connect(t).Client
		for range 8 {
			group.Go(func() error {
				return do(client, func(ctx context.Context, _ *lock.Hold) error {
					defer inside.Add(-1)
					for now, seen := inside.Add(1), most.Load(); now > seen && !most.CompareAndSwap(seen, now); {
						seen = most.Load()
					}
					return client.Sync(ctx)
				})
			})
		}
	}
	check.OK(t, group.Wait())
	return most.Load()
}

func TestMutexExcludesClientsAndGoroutines(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		var last atomic.Int64
		most := crowd(t, b, func(c *recipes.Client, work func(context.Context, *lock.Hold) error) error {
			return lock.NewMutex(c, path).Do(t.Context(), func(ctx context.Context, h *lock.Hold) error {
				if before := last.Swap(h.Token()); before >= h.Token() {
					return fmt.Errorf("token %d came after %d", h.Token(), before)
				}
				return work(ctx, h)
			})
		})
		if most != 1 {
			t.Errorf("%d held the mutex at once", most)
		}
	})
}

func TestSemaphoreNeverAdmitsMoreThanItsPermits(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		most := crowd(t, b, func(c *recipes.Client, work func(context.Context, *lock.Hold) error) error {
			return lock.NewSemaphore(c, path, 3).Do(t.Context(), work)
		})
		if most > 3 {
			t.Errorf("%d held 3 permits at once", most)
		}
	})
}

func TestMutexIsFairAndSurvivesWaitersLeaving(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		hold := check.Must(lock.NewMutex(c, path, lock.WithID("0")).Lock(t.Context()))(t)
		var waiters []<-chan check.Outcome[*lock.Hold]
		var cancels []context.CancelFunc
		for i := 1; i <= 6; i++ {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cancels = append(cancels, cancel)
			waiters = append(waiters, check.Go(ctx, lock.NewMutex(c, path, lock.WithID(fmt.Sprint(i))).Lock))
			locktest.AwaitLine(t, c, i+1)
		}
		for _, leaver := range []int{2, 3} {
			cancels[leaver]()
			check.Is(t, check.Receive(t, waiters[leaver]).Err, context.Canceled)
		}
		var shown []string
		for _, contender := range locktest.AwaitLine(t, c, 5) {
			shown = append(shown, fmt.Sprint(contender.ID, contender.Holding))
		}
		if want := []string{"0true", "1false", "2false", "5false", "6false"}; !slices.Equal(shown, want) {
			t.Fatalf("the line is %v, want %v", shown, want)
		}
		for _, next := range []int{0, 1, 4, 5} {
			if len(waiters[next]) > 0 {
				t.Fatalf("waiter %d was granted out of turn", next+1)
			}
			check.OK(t, hold.Unlock(t.Context()))
			check.Ends(t, hold.Context(), recipes.ErrReleased)
			hold = check.Await(t, waiters[next])
		}
	})
}

func TestTryLockLeavesNothingBehind(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		mutex := lock.NewMutex(c, path)
		hold := check.Must(mutex.TryLock(t.Context()))(t)
		check.Is(t, check.Err(mutex.TryLock(t.Context())), lock.ErrLocked)
		if names := check.Must(c.Children(t.Context(), path))(t); len(names) != 1 {
			t.Errorf("the directory has %q", names)
		}
		check.OK(t, hold.Unlock(t.Context()))
		next := check.Must(mutex.TryLock(t.Context()))(t)
		check.OK(t, hold.Unlock(t.Context()))
		check.OK(t, check.Err(c.Commit(t.Context(), next.Guard())))
		check.Is(t, check.Err(c.Commit(t.Context(), hold.Guard())), recipes.ErrHoldLost)
	})
}

func TestOneOffNamesLeaveNothingAndTokensStillGrow(t *testing.T) {
	t.Parallel()
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		var last int64
		for range 2 {
			for order := range 20 {
				check.OK(t, lock.NewMutex(c, fmt.Sprint("/orders/", order)).Do(t.Context(), func(_ context.Context, h *lock.Hold) error {
					if h.Token() <= last {
						t.Errorf("token %d came after %d", h.Token(), last)
					}
					last = h.Token()
					return nil
				}))
			}
			check.Eventually(t, "nothing is left", func() bool { return len(check.Must(c.Children(t.Context(), "/"))(t)) == 0 })
		}
	})
}

func TestNestedPathsAndDataAreNotContenders(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		check.Must(lock.NewMutex(c, "/orders/0000000000").Lock(t.Context()))(t)
		check.Must(c.Put(t.Context(), "/orders/note-0000000000", nil))(t)
		check.Must(lock.NewMutex(c, "/orders").TryLock(t.Context()))(t)
		check.Must(lock.NewMutex(c, "/orders2").TryLock(t.Context()))(t)
	})
}

func TestAnotherLibrarysEntryIsWaitedFor(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		check.Must(c.Create(t.Context(), path+"/5f1c__lock__", nil, recipes.EphemeralSequential))(t)
		check.Is(t, check.Err(lock.NewMutex(c, path).TryLock(t.Context())), lock.ErrLocked)
	})
}

func TestSemaphoreAdmitsInOrderWhicheverHolderLeaves(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		printers := lock.NewSemaphore(c, path, 2)
		check.Must(printers.Lock(t.Context()))(t) // never leaves
		latest := check.Must(printers.Lock(t.Context()))(t)
		check.Is(t, check.Err(printers.TryLock(t.Context())), lock.ErrLocked)
		var waiters []<-chan check.Outcome[*lock.Hold]
		for i := range 4 {
			waiters = append(waiters, check.Go(t.Context(), printers.Lock))
			locktest.AwaitLine(t, c, 3+i)
		}
		for _, waiter := range waiters {
			if len(waiter) > 0 {
				t.Fatal("a third permit was granted")
			}
			check.OK(t, latest.Unlock(t.Context()))
			latest = check.Await(t, waiter)
		}
	})
}

func TestUsersWhoDisagreeAboutPermitsGetAnError(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		check.Must(lock.NewSemaphore(c, path, 2).Lock(t.Context()))(t)
		check.Is(t, check.Err(lock.NewSemaphore(c, path, 3).Lock(t.Context())), recipes.ErrMismatch)
		check.Is(t, check.Err(lock.NewMutex(c, path).Lock(t.Context())), recipes.ErrMismatch)
		locktest.AwaitLine(t, c, 1)
	})
}

func TestReadersShareAndDoNotStarveAWriter(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		rw := lock.NewRWMutex(c, path)
		first, second := check.Must(rw.RLock(t.Context()))(t), check.Must(rw.TryRLock(t.Context()))(t)
		writer := check.Go(t.Context(), rw.Lock)
		locktest.AwaitLine(t, c, 3)
		check.Is(t, check.Err(rw.TryRLock(t.Context())), lock.ErrLocked)
		late1, late2 := check.Go(t.Context(), rw.RLock), check.Go(t.Context(), rw.RLock)
		locktest.AwaitLine(t, c, 5)

		check.OK(t, second.Unlock(t.Context()))
		if line := locktest.AwaitLine(t, c, 4); len(writer) > 0 || !line[0].Holding || !line[0].Reader || line[1].Holding || line[2].Holding {
			t.Fatalf("with one reader left the line is %+v", line)
		}
		check.OK(t, first.Unlock(t.Context()))
		writing := check.Await(t, writer)
		if len(late1)+len(late2) > 0 {
			t.Fatal("a reader got in beside the writer")
		}
		check.OK(t, writing.Unlock(t.Context()))
		if min(check.Await(t, late1).Token(), check.Await(t, late2).Token()) <= writing.Token() {
			t.Error("a reader's token is not above that of the writer before it")
		}
	})
}

func TestMultiIsAllOrNothingWithoutDeadlock(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c := b.Connect(t).Client
		var group errgroup.Group
		for _, paths := range slices.Repeat([][]string{{"/a", "/b"}, {"/b", "/c", "/b"}, {"/c", "/a"}}, 4) {
			group.Go(func() error {
				return lock.NewMulti(c, paths).Do(t.Context(), func(ctx context.Context, h *lock.MultiHold) error {
					if h.Token(paths[0]) == 0 || h.Token("/other") != 0 {
						return errors.New("tokens do not match the paths")
					}
					return check.Err(c.Commit(ctx, h.Guards()...))
				})
			})
		}
		check.OK(t, group.Wait())

		check.Must(lock.NewMutex(c, "/b").Lock(t.Context()))(t)
		check.Is(t, check.Err(lock.NewMulti(c, []string{"/a", "/b"}).TryLock(t.Context())), lock.ErrLocked)
		check.Must(lock.NewMutex(c, "/a").TryLock(t.Context()))(t)
	})
}

func TestDoUnlocksAfterAnErrorOrPanic(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		mutex, failure := lock.NewMutex(b.Connect(t).Client, path), errors.New("no stock")
		check.Is(t, mutex.Do(t.Context(), func(context.Context, *lock.Hold) error { return failure }), failure)
		func() {
			defer func() {
				if recover() == nil {
					t.Error("the panic was swallowed")
				}
			}()
			_ = mutex.Do(t.Context(), func(context.Context, *lock.Hold) error { panic(failure) })
		}()
		check.Must(mutex.TryLock(t.Context()))(t)
	})
}

func TestBadInputDoesNotDisturbAHold(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		c, ctx := b.Connect(t).Client, t.Context()
		hold := check.Must(lock.NewMutex(c, path).Lock(ctx))(t)
		for _, bad := range []string{"", "/", "orders", "/a/", "/a//b", "/a/../b", "/🔒", "/" + strings.Repeat("x", 1000)} {
			check.Is(t, check.Err(lock.NewMutex(c, bad).Lock(ctx)), recipes.ErrInvalid)
		}
		check.Is(t, check.Err(lock.NewSemaphore(c, "/s", 0).Lock(ctx)), recipes.ErrInvalid)
		check.Is(t, check.Err(lock.NewMulti(c, nil).Lock(ctx)), recipes.ErrInvalid)
		check.Is(t, check.Err(lock.NewMutex(c, "/m", lock.WithID(strings.Repeat("x", 2<<20))).Lock(ctx)), recipes.ErrTooLarge)
		check.OK(t, hold.Unlock(ctx))
		check.OK(t, c.Close())
		check.Is(t, check.Err(lock.NewMutex(c, path).Lock(ctx)), recipes.ErrClosed)
	})
}
