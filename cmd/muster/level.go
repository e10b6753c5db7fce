package main

import (
	"context"
	"fmt"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// fitToBrokers keeps a file's newer fields from a leader that does not know them. One of the first release would store such
// fields without a word, and not act on them. Optional labels are left out, and any other such field is an error.
// A batch/v1 Job keeps its selectors on GPU models until the level has those.
func fitToBrokers(ctx context.Context, api musterv1.AdminClient, file *document.File) error {
	submit := &logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: file.Documents}}}
	if level.Of(submit).IsMetAt(level.First) && !file.SelectsModels() {
		return nil
	}
	leader, err := leadersStatus(ctx, api)
	if err != nil {
		return err
	}
	if leader.GetLevel() < level.PodOptions {
		dropOptionalLabels(file)
	}
	if leader.GetLevel() >= level.GPUModels {
		file.NameModels()
	}
	return checkLevel(leader, level.Of(submit))
}

// requireLevel keeps a flag from a leader that does not know it, and would ignore it without a word.
func requireLevel(ctx context.Context, api musterv1.AdminClient, need level.Need) error {
	leader, err := leadersStatus(ctx, api)
	if err != nil {
		return err
	}
	return checkLevel(leader, need)
}

func checkLevel(leader *musterv1.BrokerStatus, need level.Need) error {
	if supported := leader.GetSupportedLevel(); !need.IsMetAt(supported) {
		return fmt.Errorf("%s needs feature level %d, and the brokers' leader supports only level %d; upgrade the brokers, or leave that out",
			need.By(), need.Level, max(supported, level.First))
	}
	return nil
}

func leadersStatus(ctx context.Context, api musterv1.AdminClient) (*musterv1.BrokerStatus, error) {
	brokers, err := fetch[*musterv1.Broker](ctx, "", api.ListBrokers)
	for _, b := range brokers {
		if b.GetStatus().GetRole() == musterv1.BrokerStatus_Leader {
			return b.GetStatus(), nil
		}
	}
	return nil, err
}

func dropOptionalLabels(file *document.File) {
	for i, doc := range file.Documents {
		for _, set := range doc.GetJob().GetPodSets() {
			if len(set.OptionalLabels) > 0 {
				set.OptionalLabels = nil
				file.Warnings[i] = append(file.Warnings[i], "the pods do not get their labels until the brokers are upgraded")
			}
		}
	}
}
