//go:build compat

package compat

import (
	"encoding/json"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// Only the leader answers, so the test has each version lead in turn to see what it has made of the same log.
func TestOldAndNewBrokersHoldTheSameState(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old release) {
		f := startFleet(t, old)
		f.replace(f.running(f.old)[0], thisVersion)
		f.handLeadTo(f.old)
		first := runWorkload(f.User, "first")
		held := state(f.User)
		f.replace(f.running(f.old)[0], thisVersion)
		f.handLeadTo(thisVersion)
		requireState(f.User, held, "a new broker has applied an old leader's log")

		second := runWorkload(f.User, "second")
		held = state(f.User)
		backup := takeBackup(f.User)
		f.requireOldLevel()
		f.replace(f.running(thisVersion)[0], f.old)
		f.handLeadTo(f.old)
		requireState(f.User, held, "an old broker has applied a new leader's log")
		requireBothRestoreAlike(t, backup, f.old)

		for _, broker := range f.running(f.old) {
			f.replace(broker, thisVersion)
		}
		awaitLevel(f.User, federation.SupportedLevel)
		requireState(f.User, held, "the level has risen")

		// The old agents now get their work under the new level's rules.
		third := runWorkload(f.User, "third")
		for _, cluster := range clusters {
			f.agents.replace(cluster, thisVersion)
		}
		for _, w := range []workload{first, second, third} {
			w.finish()
		}
		f.requireAllRun()
	})
}

func TestAReleasesBackupIsRestored(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old release) {
		site, admin := harness.NewSite(t).Using(old.program), harness.NewUser(t).Using(old.program)
		broker := site.Broker(admin, neverSilent).Ready()
		startAgents(site, admin)
		before := runWorkload(admin, "before")
		held, backup := state(admin), takeBackup(admin)
		broker.Stop(syscall.SIGKILL)

		admin = restore(site, backup, thisVersion).Using(old.program)
		for _, cluster := range clusters {
			admin.AwaitCluster(cluster, musterv1.ClusterStatus_Ready)
		}
		requireState(admin, held, "this version has restored the release's backup")
		harness.Eventually(t, "the agents have found nothing amiss", func() bool {
			return admin.Must("resume", "--dry-run") == "the clusters match the backup\n"
		})
		admin.Must("resume")
		awaitLevel(admin, federation.SupportedLevel)
		before.User = admin
		before.finish()
		runWorkload(admin, "after").finish()
	})
}

// requireBothRestoreAlike stands for a snapshot too, which holds the same records, but which a leader sends only when its
// log is very long. It does not compare with the live state, since a restored broker without agents calls them silent.
func requireBothRestoreAlike(t *testing.T, backup string, old harness.Program) {
	t.Helper()
	byOld := restore(harness.NewSite(t), backup, old)
	byNew := restore(harness.NewSite(t), backup, thisVersion).Using(old)
	requireState(byOld, state(byNew), "each version has restored a new leader's backup")
}

func takeBackup(admin harness.User) string {
	admin.T.Helper()
	file := filepath.Join(admin.T.TempDir(), "backup")
	admin.Must("backup", file)
	return file
}

// restore starts a lone broker from a backup, and returns its admin.
func restore(site harness.Site, backup string, program harness.Program) harness.User {
	site.T.Helper()
	admin := harness.NewUser(site.T).Using(program)
	admin.Must("restore", backup, "--data", admin.Dir)
	site.Broker(admin, neverSilent).Ready()
	return admin
}

var kinds = []string{"jobs", "queues", "clusters", "nodes", "reservations", "usage", "tokens"}

// state returns all that the leader holds, as YAML by kind. The user must have the release's command line, which leaves
// out the fields that have been added since.
func state(u harness.User) map[string]string {
	u.T.Helper()
	all := map[string]string{}
	for _, kind := range kinds {
		var list struct{ Items []map[string]any }
		require.NoError(u.T, json.Unmarshal([]byte(u.Must("get", kind, "-o", "json")), &list))
		require.NotEmpty(u.T, list.Items, kind)
		for _, item := range list.Items {
			if status, ok := item["status"].(map[string]any); ok {
				dropLeadersOwn(status)
			}
		}
		text, err := yaml.Marshal(list.Items)
		require.NoError(u.T, err)
		all[kind] = string(text)
	}
	return all
}

// dropLeadersOwn removes the parts of a status that are not in the log. A leader works those out in its rounds or puts
// them into words when it is asked, and a later version may do that better.
func dropLeadersOwn(status map[string]any) {
	for _, field := range []string{"message", "warning", "placement", "ideal"} {
		delete(status, field)
	}
	if status["state"] == "Pending" {
		delete(status, "reason")
	}
	shares, _ := status["clusters"].(map[string]any)
	for cluster, value := range shares {
		share, _ := value.(map[string]any)
		delete(share, "ideal")
		delete(share, "pending")
		if len(share) == 0 {
			delete(shares, cluster)
		}
	}
	if len(shares) == 0 {
		delete(status, "clusters")
	}
}

func requireState(u harness.User, want map[string]string, when string) {
	u.T.Helper()
	got := state(u)
	for _, kind := range kinds {
		require.Equal(u.T, want[kind], got[kind], "the %s differ after %s", kind, when)
	}
}
