package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-sched/muster/deploy/kubernetes"
	"github.com/muster-sched/muster/proto/musterv1"
)

var joinFormats = []string{"json", "kubernetes"}

func joinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "join CLUSTER --out FILE", Short: "Write all that a cluster's agent needs to connect", Args: takes(1, 1),
		Long: "Write all that a cluster's agent needs to connect, for `muster agent --join FILE`. " +
			"It is good for that cluster alone, until that is deleted.",
		Example: `  muster join east --out east.json
  muster join east -o kubernetes --image example/muster:1 | kubectl apply -f -`,
	}
	out := cmd.Flags().String("out", "", "the `FILE` to write, which only you can read; or - for standard output")
	format := cmd.Flags().StringP("output", "o", "json",
		"the `FORMAT`: json, or kubernetes for the manifests of an agent, ready to apply")
	image := cmd.Flags().String("image", "muster", "with -o kubernetes: the agent's `IMAGE`")
	rotate := cmd.Flags().Bool("rotate", false, "revoke the cluster's earlier files")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		next := "in the cluster, run: muster agent --join %s --data DIR"
		switch {
		case *format == "kubernetes":
			*out = cmp.Or(*out, "-")
			next = "for the cluster, run: kubectl apply -f %s"
		case *format != "json":
			return usageError(cmd, notAmong(*format, "a format", joinFormats))
		case *out == "":
			return usageError(cmd, errors.New("give --out, or -o kubernetes"))
		}
		credentials, err := api.Join(ctx, &musterv1.JoinRequest{Cluster: args[0], Rotate: *rotate})
		if err != nil {
			return err
		}
		data := fmt.Appendln(nil, protojson.Format(credentials))
		if *format == "kubernetes" {
			data = []byte(kubernetes.Agent(*image, data))
		}
		if *out == "-" {
			_, err = os.Stdout.Write(data)
			return err
		}
		if err := writeSecret(*out, data); err != nil {
			return err
		}
		note(next, *out)
		return nil
	})
	return cmd
}

func writeSecret(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one", path)
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithStaticPermissions(0o600))
}

func readCredentials(name string, r io.Reader) (*musterv1.Credentials, error) {
	data, err := io.ReadAll(io.LimitReader(r, 1<<20))
	if err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	credentials := new(musterv1.Credentials)
	err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, credentials)
	if err != nil || credentials.GetKey() == "" {
		// The parser's own message would quote the file.
		return nil, fmt.Errorf("%s is not a file that `muster join` wrote, or not all of one; copy it again", name)
	}
	return credentials, nil
}
