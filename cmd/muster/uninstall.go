package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-sched/muster/member"
)

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Muster's pods, services and finalizers from a Kubernetes cluster",
		Args:  takes(0, 0),
		Long: "Delete the pods and services that agents have made in the namespaces, also those that still run, " +
			"and remove Muster's finalizers. Stop the agent first.",
		Example: "  muster uninstall --kubeconfig east.conf",
	}
	var k member.Kubernetes
	namespaceFlags(cmd.Flags(), &k)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		pods, err := k.Uninstall(cmd.Context())
		if err == nil {
			fmt.Println("pods removed:", pods)
		}
		return err
	}
	return cmd
}

// namespaceFlags adds the flags that say where an agent's Kubernetes pods are.
func namespaceFlags(flags *pflag.FlagSet, k *member.Kubernetes) {
	flags.StringVar(&k.Kubeconfig, "kubeconfig", "",
		"the `FILE` that names the Kubernetes cluster (default: as for kubectl, or the pod's own)")
	flags.StringVar(&k.Namespace, "namespace", "", "the `NAMESPACE` of jobs' pods (default muster-jobs)")
	flags.StringToStringVar(&k.Namespaces, "queue-namespaces", nil,
		"others for some queues and those below them, as `QUEUE=NAMESPACE,...`")
}
