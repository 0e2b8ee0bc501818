package console

import (
	"context"
	"errors"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/operate"
	"github.com/conclave-go/conclave/recipes"
)

type tokenOffset struct {
	Offset int64 `json:"offset,string"`
}

func (c *Console) readOffset(ctx context.Context, _ nothing) (tokenOffset, error) {
	node, err := c.client.Get(ctx, core.OffsetPath)
	if err != nil && !errors.Is(err, recipes.ErrNotFound) {
		return tokenOffset{}, err
	}
	record, err := core.ParseOffset(node)
	return tokenOffset{record.Offset}, err
}

type highestToken struct {
	Above int64 `json:"above,string"`
}

func (c *Console) raiseTokens(ctx context.Context, t highestToken) (tokenOffset, error) {
	offset, err := operate.RaiseTokens(ctx, c.options.URL, t.Above)
	return tokenOffset{offset}, err
}

func (c *Console) setOffset(ctx context.Context, to tokenOffset) (tokenOffset, error) {
	return to, operate.SetOffset(ctx, c.options.URL, to.Offset)
}

// followOffset replaces the console's session when the offset changes. A session reads it
// only as it opens, and the console is the one client that may be running then: it would
// show tokens that no holder has, and record versions that no reader sees.
func (c *Console) followOffset(ctx context.Context) {
	for ctx.Err() == nil {
		for node, err := range c.client.Watch(ctx, core.OffsetPath) {
			if err == nil {
				c.catchUpWith(ctx, node)
			}
		}
		wakeup.Sleep(ctx, listingLife) // the read was refused
	}
}

func (c *Console) catchUpWith(ctx context.Context, offsetNode recipes.Node) {
	record, unreadable := core.ParseOffset(offsetNode)
	session, err := core.Of(c.client).Session(ctx)
	if unreadable != nil || err != nil {
		return
	}
	if offset, _ := session.Offset(); offset != record.Offset {
		session.Replace()
	}
}
