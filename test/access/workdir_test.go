package access

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func archivesIn(dir string) []string {
	found, _ := filepath.Glob(filepath.Join(dir, "workdirs", "*"))
	return found
}

func TestEachPodOfEachAttemptStartsInAFreshCopy(t *testing.T) {
	u := harness.NewDev(t)
	folder := harness.Folder(t, map[string]string{
		"src/go.sh": "#!/bin/sh\ncat ../note; echo spoilt > ../note; test $PWD = $MUSTER_WORKDIR/src || exit 9\n" +
			"echo $MUSTER_WORKDIR; mkdir -p locked/in; chmod 500 locked; test $MUSTER_ATTEMPT = 2",
		"note": "as submitted\n", ".gitignore": "secret", "secret": "",
	})
	file := filepath.Join(folder, "src", "job.yaml")
	require.NoError(t, os.WriteFile(file, []byte("{kind: Job, name: j, workdir: .., retries: 1, maxClusters: 2, "+
		"podSets: [{count: 4, resources: {cpu: 1}, chdir: src, command: [./go.sh]}]}"), 0o600))
	require.Contains(t, u.Must("plan", "-f", file), "Would start")
	require.Empty(t, archivesIn(u.Dir))

	require.Contains(t, u.Try("apply", "-f", file).Stderr, "sent workdir ..")
	require.Equal(t, harness.Result{Stdout: "job j unchanged\n"}, u.Try("apply", "-f", file), "nothing is sent again")
	require.NoError(t, os.WriteFile(filepath.Join(folder, "note"), []byte("changed"), 0o600))
	u.Must("wait", "j")
	require.Equal(t, 4, strings.Count(u.Must("logs", "j"), "] as submitted\n"))
	require.Equal(t, "job j unchanged\n", u.Apply(u.Must("get", "job", "j", "-o", "yaml")))

	copied := strings.Fields(u.Must("logs", "j", "--rank", "0"))[2]
	harness.Eventually(t, "the pods' copies are gone", func() bool {
		_, err := os.Stat(filepath.Dir(copied))
		return os.IsNotExist(err)
	})
	u.Must("delete", "job", "j")
	harness.Eventually(t, "the archive is gone with its job", func() bool {
		cached, _ := filepath.Glob(filepath.Join(u.Dir, "agents", "*", "workdirs", "*"))
		return len(archivesIn(u.Dir))+len(cached) == 0
	})
}

func TestAClusterFetchesAWorkdirOnceForAllTasks(t *testing.T) {
	u := harness.NewDev(t)
	folder := harness.Folder(t, map[string]string{"data": strings.Repeat("x", 1<<20)})
	require.Equal(t, 12, strings.Count(u.Must("run", "--workdir", folder, "--cluster", "east", "--array", "12", "--", "wc", "-c", "data"), "1048576"))
	metrics := u.Stranger().Gets(http.StatusOK, "GET /metrics", "Authorization", "Bearer "+u.Config().Token)
	require.Contains(t, metrics, `muster_workdir_sent_bytes_total{cluster="east"} 1.050112e+06`)
}

func TestPodsOfAnotherUserOwnTheirCopies(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run pods as another user")
	}
	t.Parallel()
	u, s := harness.NewUser(t), harness.NewSite(t)
	s.Broker(u).Ready()
	dir := t.TempDir()
	agent := s.Agent("east", dir, "--user", "nobody").Ready()
	u.Must("run", "--name", "j", "--workdir", harness.Folder(t, map[string]string{"a/b": ""}), "--detach", "sleep", "600")
	u.Await("j", musterv1.JobStatus_Running)
	agent.Stop(syscall.SIGKILL)
	s.Agent("east", dir, "--user", "nobody").Ready()
	require.Equal(t, "65534\nmine\n", u.Must("exec", "j", "--", "sh", "-c", "id -u; chmod 700 . a a/b; echo mine > a/b; cat $PWD/a/b"))
	u.Must("cancel", "--now", "j")
	u.Await("j", musterv1.JobStatus_Cancelled)
}

func TestAWorkdirOutlivesEachBrokersDiskAndIsInBackups(t *testing.T) {
	t.Parallel()
	r, text := harness.NewTrio(t), strings.Repeat(rand.Text(), 200_000)
	first := r.ByRole()
	first[2].Stop(syscall.SIGKILL)
	r.Must("run", "--name", "j", "--workdir", harness.Folder(t, map[string]string{"data": text}), "--detach", "cat", "data")

	t.Log("the leader loses its disk, and only one other broker has the archive")
	first[0].Stop(syscall.SIGKILL)
	r.Start(first[2]).Ready()
	first[0].Dir = t.TempDir()
	r.Start(first[0]).Ready()
	require.Len(t, archivesIn(first[0].Dir), 1, "a broker gets its vote only once it has them all")
	harness.Eventually(t, "the third has it too", func() bool { return len(archivesIn(first[2].Dir)) == 1 })

	backup := filepath.Join(t.TempDir(), "backup")
	r.Must("backup", backup)
	restored, site, whole := harness.NewUser(t), harness.NewSite(t), harness.Read(backup)
	restored.Refused(1, "cut short", "restore", harness.Write(t, "short", whole[:len(whole)-100]), "--data", restored.Dir)
	restored.Must("restore", backup, "--data", restored.Dir)
	site.Broker(restored).Ready()
	site.Agent("east", t.TempDir()).Ready()
	restored.Must("resume")
	restored.Must("wait", "j")
	require.Equal(t, sha256.Sum256([]byte(text)), sha256.Sum256([]byte(restored.Must("logs", "j"))))
}

func TestBadWorkdirsAreRefused(t *testing.T) {
	admin := harness.NewDev(t, "--max-workdir-mib", "2", "--max-owner-workdir-mib", "3")
	ada, bob := admin.As("ada", "--role", "submitter"), admin.As("bob", "--role", "submitter")
	sized := func(bytes int) string {
		return harness.Folder(t, map[string]string{"data/set": strings.Repeat("x", bytes), "train.py": ""})
	}
	ada.Refused(125, "its largest parts are data (2.0 MiB), train.py", "run", "--workdir", sized(2<<20+1), "true")
	ada.Refused(125, "--workdir: there is no folder", "run", "--workdir", "nowhere", "true")
	ada.Refused(125, "--chdir: \"src\" is relative", "run", "--chdir", "src", "true")
	require.Empty(t, archivesIn(admin.Dir))
	require.Contains(t, ada.Try("run", "-q", "typo", "--workdir", sized(2<<20-1), "true").Stderr, "typo")
	ada.Must("run", "--name", "j", "--workdir", sized(2<<20), "true") // The refused job's workdir makes room.
	ada.Refused(125, "--workdir: the workdirs of ada would take more than the limit of 3 MiB", "run", "--workdir", sized(1<<20), "true")

	job := new(musterv1.Job)
	ada.Get(job, "job", "j")
	require.NotContains(t, bob.Must("get", "jobs", "-o", "yaml"), job.GetWorkdir())
	bob.Refused(125, "keep no workdir", "run", "--workdir", job.GetWorkdir(), "true")
	require.Equal(t, "data\ntrain.py\n", admin.Must("run", "--workdir", job.GetWorkdir(), "ls"))

	api := bob.Connect(bob.Config())
	for _, path := range []string{".", admin.Dir, "sha256:../secret"} {
		_, err := api.Apply(t.Context(), harness.Applying(&musterv1.Job{Workdir: path, PodSets: job.GetPodSets()}))
		require.NotNil(t, client.FindCause(err, "WorkdirIsPath"), path)
	}
	noTar := []byte(strings.Repeat("x", 1024))
	for want, request := range map[string]*musterv1.PutWorkdirRequest{
		"its id is not":         {Id: "sha256:../secret", Size: 1},
		"lies outside":          {Id: job.GetWorkdir(), Size: 1, Data: noTar},
		"its bytes have the id": {Id: job.GetWorkdir(), Size: 1024, Data: noTar},
		"invalid tar header":    {Id: fmt.Sprintf("sha256:%x", sha256.Sum256(noTar)), Size: 1024, Data: noTar},
		"limit of 2 MiB":        {Id: job.GetWorkdir(), Size: 1 << 30},
	} {
		_, err := api.PutWorkdir(t.Context(), request)
		require.ErrorContains(t, err, want)
	}
	harness.Eventually(t, "only the job's archive is kept", func() bool { return len(archivesIn(admin.Dir)) == 1 })
}

func TestAJobThatLacksAFileGetsAHint(t *testing.T) {
	u := harness.NewDev(t)
	const hint = "send its folder with `--workdir .`"
	for _, command := range [][]string{{"./train.sh"}, {"no-such-program"}, {"cat", "train.py"}, {"sh", "-c", "no-such-program"}} {
		require.Contains(t, u.Try(append([]string{"run", "--"}, command...)...).Stderr, hint, command)
	}
	require.Regexp(t, `the first that failed is a:0: rank 0 exited with code 1, on node \S+; a program .*`+hint,
		u.Try("run", "--name", "a", "--array", "2", "cat", "train.py").Stderr)
	require.NotContains(t, u.Try("run", "false").Stderr, hint)
	require.NotContains(t, u.Try("run", "--workdir", t.TempDir(), "./train.sh").Stderr, hint)
	require.Equal(t, "/usr\n", u.Must("run", "--chdir", "/usr", "pwd"))
	require.Contains(t, u.Try("run", "--chdir", "/no/such", "pwd").Stderr, "chdir /no/such: no such file")
}

func TestAProgramThatCannotStartSaysWhy(t *testing.T) {
	u := harness.NewDev(t)
	folder := harness.Folder(t, map[string]string{"crlf.sh": "#!/bin/sh\r\n", "odd.sh": "#!/no/such\n", "plain.sh": "true", "bare.sh": "true"})
	require.NoError(t, os.Chmod(filepath.Join(folder, "bare.sh"), 0o755))
	for _, c := range []struct {
		program, want string
		code          int
	}{
		{"./crlf.sh", "Windows' line ends", 127},
		{"./odd.sh", "the interpreter or loader that it names", 127},
		{"odd.sh", "write ./odd.sh", 127},
		{"./plain.sh", "has no run bit", 126},
		{"./bare.sh", "has no #! line", 126},
	} {
		result := u.Try("run", "--workdir", folder, c.program)
		require.Contains(t, result.Stderr, c.want)
		require.Equal(t, c.code, result.Code, c.program)
	}
}

func TestAFolderOfWhichAllIsLeftOutGetsAWarning(t *testing.T) {
	u := harness.NewDev(t)
	const warning = "all its files are left out"
	run := func(files map[string]string) string {
		return u.Try("run", "--workdir", harness.Folder(t, files), "true").Stderr
	}
	require.Contains(t, run(map[string]string{".gitignore": "*.py", "src/a.py": ""}), warning)
	require.NotContains(t, run(map[string]string{".gitignore": "*.py", "src/a.py": "", "b": ""}), warning)
	require.NotContains(t, run(nil), warning)
}

func TestTheWorkdirOfAPipedFileStartsAtTheCurrentFolder(t *testing.T) {
	u := harness.NewDev(t)
	cmd := u.Command("apply", "-f", "/dev/fd/0")
	cmd.Dir = harness.Folder(t, map[string]string{"here": ""})
	cmd.Stdin = strings.NewReader("{kind: Job, name: j, workdir: ., podSets: [{command: [ls]}]}")
	result := u.Run(cmd)
	require.Zero(t, result.Code, result.Stderr)
	require.Equal(t, "here\n", u.Must("logs", "-f", "j"))
}
