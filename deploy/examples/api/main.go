// Command api submits a job through the Go client, and waits for it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	cfg, err := client.Load() // as the CLI does
	if err != nil {
		return err
	}
	api, err := client.New(cfg)
	if err != nil {
		return err
	}
	defer api.Close()

	job := &musterv1.Job{PodSets: []*musterv1.PodSet{{Command: []string{"true"}}}}
	applied, err := api.Apply(ctx, &musterv1.ApplyRequest{Documents: []*musterv1.Document{{Kind: &musterv1.Document_Job{Job: job}}}})
	if err != nil {
		return err
	}
	ended, err := api.WaitJobs(ctx, &musterv1.WaitJobsRequest{Selector: &musterv1.JobSelector{Jobs: []string{applied.GetApplied()[0].GetId()}}})
	fmt.Println(ended.GetSucceeded(), "succeeded")
	return err
}
