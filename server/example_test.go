package server_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/conclave-go/conclave/server"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "conclave")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	srv, err := server.Start(ctx, server.Config{DataDir: dir, ClientAddress: "127.0.0.1:0", Words: []string{"ruok", "mntr"}})
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()
	fmt.Println(srv.Status().Mode) // clients connect to "zk://" + srv.Addr().String()
	// Output: standalone
}
