// Workers is a pool of workers on a queue. Run as many copies as you like: each
// job goes to one worker, and the jobs of a copy that is killed go to the others.
//
//	go run ./examples/workers -url zk://127.0.0.1:2181
//	go run ./examples/workers -url zk://127.0.0.1:2181 -submit 20
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	_ "github.com/conclave-go/conclave/backend/etcd"
	_ "github.com/conclave-go/conclave/backend/zookeeper"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
)

type job struct {
	Image string `json:"image"`
}

func openQueue(client *recipes.Client) *queue.Queue[job] {
	return queue.New[job](client, "/thumbnails", queue.WithMaxAttempts(3), queue.WithMaxLen(10_000))
}

func main() {
	url := flag.String("url", "zk://127.0.0.1:2181", "the coordination service")
	workers := flag.Int("workers", 4, "how many jobs to work on at a time")
	jobs := flag.Int("submit", 0, "submit this many jobs and exit")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := recipes.Connect(ctx, *url)
	if err != nil {
		log.Fatal(err)
	}
	if *jobs > 0 {
		err = submit(ctx, client, *jobs)
	} else {
		err = work(ctx, client, *workers, resize)
	}
	_ = client.Close()
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func submit(ctx context.Context, client *recipes.Client, n int) error {
	jobs := make([]job, n)
	for i := range jobs {
		jobs[i].Image = fmt.Sprintf("photo-%d.jpg", i+1)
	}
	_, err := openQueue(client).PutBatch(ctx, jobs)
	return err
}

// work runs until ctx ends, and hands back the jobs that it had not finished.
func work(ctx context.Context, client *recipes.Client, workers int, do func(context.Context, job) error) error {
	jobs := openQueue(client) // shared, so that the workers share round trips
	pool, ctx := errgroup.WithContext(ctx)
	for range workers {
		pool.Go(func() error {
			return jobs.Consume(ctx, func(ctx context.Context, c *queue.Claim[job]) error {
				err := do(ctx, c.Value) // ctx ends before another worker can get the job
				if err != nil && ctx.Err() == nil {
					return c.NackAfter(ctx, err, time.Duration(c.Attempts)*200*time.Millisecond)
				}
				return err
			})
		})
	}
	return pool.Wait()
}

// resize stands for the real work, which must be safe to do twice.
func resize(ctx context.Context, j job) error {
	select {
	case <-time.After(time.Second):
		log.Println("resized", j.Image)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
