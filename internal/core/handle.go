package core

// A Handle carries a Client inside a recipes.Client, where only [Of] finds it.
type Handle struct{ client *Client }

func (h Handle) unwrap() *Client { return h.client }

// Handle returns what a recipes.Client embeds.
func (c *Client) Handle() Handle { return Handle{c} }

// Of returns the engine of a *recipes.Client.
func Of(client interface{ unwrap() *Client }) *Client { return client.unwrap() }
