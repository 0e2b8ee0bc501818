package prommetrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/prommetrics"
)

func ExampleRegister() {
	ctx := context.Background()
	registry := prometheus.NewRegistry() // or prometheus.DefaultRegisterer
	metrics, err := prommetrics.Register(registry)
	if err != nil {
		log.Fatal(err)
	}
	client, err := recipes.Connect(ctx, "embedded://", recipes.WithMetrics(metrics))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	// Output:
	// conclave_client_retries_total
	// conclave_client_sessions_expired_total
	// conclave_client_state
}
