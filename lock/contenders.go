package lock

import (
	"context"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/line"
	"github.com/conclave-go/conclave/recipes"
)

// A Contender holds a lock or waits for it.
type Contender struct {
	// ID is what the contender gave to [WithID], or another library's label.
	ID string
	// Token is its fencing token, now or once it holds.
	Token int64
	// Holding means that its turn has come. If it is cut off it may have
	// stopped, and is listed until its session times out.
	Holding bool
	// Reader means that it shares an [RWMutex] with other readers.
	Reader bool
}

// Contenders lists the holders and waiters of any kind of lock, in order of
// arrival. It is for display: the line may change at any moment.
func Contenders(ctx context.Context, client *recipes.Client, path string) ([]Contender, error) {
	members, err := line.Members(ctx, core.Of(client), path)
	if err != nil {
		return nil, err
	}
	contenders := make([]Contender, len(members))
	for i, m := range members {
		contenders[i] = Contender{ID: string(m.Data), Token: m.Created, Holding: m.Admitted, Reader: m.Reader}
	}
	return contenders, nil
}
