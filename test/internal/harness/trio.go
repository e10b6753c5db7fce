package harness

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A Trio is three brokers on a Site, and their admin.
type Trio struct {
	User
	Site       Site
	SecretFile string
	Replicas   []*Replica
	flags      []string
}

// A Replica is one broker of a Trio: what lasts over its restarts, and its latest process.
type Replica struct {
	*Daemon
	Address, Dir string
	// Program is what [Trio.Start] runs. Change it between a stop and a start to upgrade the broker.
	Program Program
}

// NewTrio starts three brokers with the same flags, and waits until they are ready.
func NewTrio(t testing.TB, flags ...string) *Trio {
	t.Helper()
	return NewTrioUsing(t, "", flags...)
}

// NewTrioUsing is [NewTrio] with another muster program for the brokers, the admin and the site's agents.
func NewTrioUsing(t testing.TB, program Program, flags ...string) *Trio {
	t.Helper()
	r := &Trio{
		User:       NewUser(t).Using(program),
		Site:       NewSite(t).Using(program),
		SecretFile: filepath.Join(t.TempDir(), "secret"),
		flags:      flags,
	}
	for range 3 {
		r.Replicas = append(r.Replicas, r.NewReplica())
	}
	for _, replica := range r.Replicas {
		replica.Ready()
	}
	cfg := User{T: t, Dir: r.Replicas[0].Dir}.Config()
	require.NoError(t, cfg.Save(r.configFile()))
	return r
}

// NewReplica starts another broker, with the admin's program and an empty directory. It is not added to Replicas.
func (r *Trio) NewReplica() *Replica {
	r.T.Helper()
	replica := &Replica{Address: loopbackAddress(FreePort(r.T)), Dir: r.T.TempDir(), Program: r.Program}
	r.Start(replica)
	return replica
}

// Start starts the process of a replica that has none running.
func (r *Trio) Start(replica *Replica, flags ...string) *Daemon {
	r.T.Helper()
	owner := User{T: r.T, Dir: replica.Dir, Program: replica.Program}
	membership := []string{"--listen", replica.Address, "--brokers", "3", "--secret-file", r.SecretFile}
	replica.Daemon = r.Site.Broker(owner, slices.Concat(r.flags, flags, membership)...)
	return replica.Daemon
}

// ByRole returns the leader, and then the others.
func (r *Trio) ByRole() []*Replica {
	r.T.Helper()
	address := r.Leader().GetAddress()
	i := slices.IndexFunc(r.Replicas, func(replica *Replica) bool { return replica.Address == address })
	return slices.Concat(r.Replicas[i:], r.Replicas[:i])
}

// Bystander starts the agent of east, and a job there. The function that it returns lets the job end, and requires
// that it has run undisturbed.
func (r *Trio) Bystander() (undisturbed func()) {
	r.T.Helper()
	r.Site.Agent("east", r.T.TempDir()).Ready()
	gate := NewGate(r.T)
	r.Apply(Script("bystander", 1, gate.Wait()))
	r.Await("bystander", musterv1.JobStatus_Running)
	return func() {
		gate.Open()
		require.EqualValues(r.T, 1, r.Await("bystander", musterv1.JobStatus_Succeeded).GetAttempt())
	}
}
