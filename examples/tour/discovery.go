package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/conclave-go/conclave/discovery"
)

func showDiscovery(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 3)
	if err != nil {
		return err
	}
	registry := func(i int) *discovery.Registry { return discovery.New(clients[i], t.path("services")) }
	var servers []*httptest.Server
	for i, id := range []string{"a", "b"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, id) }))
		defer server.Close()
		servers = append(servers, server)
		instance := discovery.Instance{Service: "orders", ID: id, Address: server.Listener.Addr().String()}
		if _, err := registry(i).Register(ctx, instance); err != nil {
			return err
		}
	}
	if err := clients[2].Sync(ctx); err != nil {
		return err
	}
	transport := registry(2).Transport()
	defer transport.Close()

	answers, err := askTenTimes(ctx, &http.Client{Transport: transport}, "http://orders/")
	if err != nil {
		return err
	}
	if err := t.check(answers["a"] == 5 && answers["b"] == 5, "ten requests to http://orders/ were shared: %v", answers); err != nil {
		return err
	}
	servers[0].Close()
	if answers, err = askTenTimes(ctx, &http.Client{Transport: transport}, "http://orders/"); err != nil {
		return err
	}
	if err := t.check(answers["b"] == 10, "one instance crashed while still listed, and no request failed: %v", answers); err != nil {
		return err
	}

	if err := clients[0].Close(); err != nil {
		return err
	}
	for list, err := range registry(2).Watch(ctx, "orders") {
		if err != nil {
			return err
		}
		if len(list.Instances) == 1 {
			primary := discovery.Primary().Pick(list.Instances, "")
			return t.check(primary.ID == "b", "its session ended, and %q became the primary", primary.ID)
		}
	}
	return nil
}

// askTenTimes counts each answer.
func askTenTimes(ctx context.Context, client *http.Client, url string) (map[string]int, error) {
	answers := make(map[string]int)
	for range 10 {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, err
		}
		resp, err := client.Do(req)
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(resp.Body)
		if _ = resp.Body.Close(); err != nil {
			return nil, err
		}
		answers[string(body)]++
	}
	return answers, nil
}
