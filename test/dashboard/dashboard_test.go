package dashboard

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// found returns the first group of each match.
func found(pattern, page string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		groups = append(groups, html.UnescapeString(match[1]))
	}
	return groups
}

const listedJob = `<th scope="row"><a [^>]*>([^<]*)`

func TestDashboardLinkSignsInOnceAndOpensOnlyThePages(t *testing.T) {
	u := harness.NewDev(t)
	v, link := u.Stranger(), u.Link()
	signIn, paths := strings.TrimPrefix(link, v.Origin), []string{"/", "/queues", "/jobs", "/calendar", "/usage", "/static/style.css", "/static/live.js"}
	require.NotContains(t, link, u.Config().Token)
	for _, path := range append(paths, "/jobs/x", "/jobs/x/logs", "/nowhere", "/signin") {
		require.Contains(t, v.Gets(http.StatusUnauthorized, "GET "+path), "muster dashboard")
	}
	v.Gets(http.StatusUnauthorized, "HEAD "+signIn)
	v.Follow(link)
	require.Contains(t, u.Stranger().Gets(http.StatusUnauthorized, "GET "+signIn), "has been used")

	// Another federation on this host takes nothing away.
	other := harness.NewUser(t)
	other.Dev()
	v.Follow(other.Link())
	for _, path := range paths {
		v.Page(path)
		u.Stranger().Gets(http.StatusOK, "GET "+path, "Authorization", "Bearer "+u.Config().Token)
	}
	for _, path := range []string{"/v1/jobs", "/metrics"} {
		v.Gets(http.StatusUnauthorized, "GET "+path)
	}
	for _, path := range []string{"/nowhere", "/jobs/none", "/jobs/%ff", "/queues?cluster=none"} {
		v.Gets(http.StatusNotFound, "GET "+path)
	}

	cookie := v.Client.Jar.Cookies(&url.URL{Scheme: "http", Host: u.Config().Address})[0]
	u.Stranger().Gets(http.StatusOK, "GET /", "Cookie", cookie.String())
	cookie.Value = "AAAA" + cookie.Value[4:]
	u.Stranger().Gets(http.StatusUnauthorized, "GET /", "Cookie", cookie.String())
	v.Gets(http.StatusUnauthorized, "POST /signout")
	v.Gets(http.StatusUnauthorized, "GET /")
}

func TestDashboardKeepsToRolesAndItsOwnForms(t *testing.T) {
	admin := harness.NewDev(t)
	owner := admin.As("owner", "--role", "submitter")
	owner.Apply("{kind: Job, name: j, podSets: [{command: [sh, -c, 'echo hush$KEY; sleep 600'], env: {KEY: hush}}]}")
	path := "/jobs/" + owner.Await("j", musterv1.JobStatus_Running).GetId()
	cancel := "POST " + path + "/cancel"

	for _, role := range []string{"viewer", "submitter"} {
		v := admin.As(role, "--role", role).Visitor()
		require.NotRegexp(t, "hush|/cancel", v.Page(path))
		v.Gets(http.StatusForbidden, "GET "+path+"/logs")
		v.Gets(http.StatusForbidden, cancel)
		admin.Must("token", "revoke", role)
		require.Contains(t, v.Gets(http.StatusUnauthorized, "GET "+path), "revoked")
	}
	for _, v := range []harness.Visitor{admin.Visitor(), owner.Visitor()} {
		harness.Eventually(t, "the page has its output", func() bool { return strings.Contains(v.Page(path), "hushhush") })
		require.Equal(t, "hushhush\n", v.Page(path+"/logs"))
		v.Gets(http.StatusForbidden, cancel, "Sec-Fetch-Site", "cross-site")
		v.Gets(http.StatusForbidden, cancel, "Sec-Fetch-Site", "same-site")
		v.Gets(http.StatusForbidden, cancel, "Origin", "http://elsewhere.example")
		v.Gets(http.StatusNotFound, "GET "+path+"/cancel")
	}
	require.Equal(t, musterv1.JobStatus_Running, owner.Status("j").GetState())
	owner.Visitor().Gets(http.StatusOK, cancel, "Sec-Fetch-Site", "same-origin")
	owner.Await("j", musterv1.JobStatus_Cancelled)
}

const markup = `"></pre><img src=x onerror=document.title=1><script>document.title=1</script>`

func TestDashboardShowsUsersTextAsText(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(fmt.Sprintf("{kind: Job, name: j, podSets: [{command: [echo, %q], env: {KEY: %[1]q}}]}", markup),
		fmt.Sprintf("{kind: Job, name: bad, podSets: [{command: [%q]}]}", markup))
	u.Await("j", musterv1.JobStatus_Succeeded)
	u.Await("bad", musterv1.JobStatus_Failed)
	v, text := u.Visitor(), url.QueryEscape(markup)
	for _, path := range []string{
		"/jobs/j", "/jobs/bad", "/jobs/" + text, "/jobs?search=" + text, "/jobs?queue=" + text, "/jobs?state=" + text, "/queues?resource=" + text,
		"/usage?resource=" + text, "/usage?queue=" + text, "/usage?owner=" + text,
	} {
		_, page := v.Ask("GET " + path)
		require.NotRegexp(t, "<img.src=x|<script>", page, path)
		require.Contains(t, page, "&lt;script&gt;", path)
	}
	response, err := v.Client.Get(v.Origin + "/jobs/j/logs")
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, "text/plain; charset=utf-8", response.Header.Get("Content-Type"))
	require.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'")
}

func TestDashboardFiltersAndPagesJobs(t *testing.T) {
	u := harness.NewDev(t)
	var docs, newestFirst []string
	for i := range 120 {
		docs = append(docs, fmt.Sprintf("{kind: Job, name: j%d, labels: {tens: '%d'}, podSets: [{resources: {cpu: 99}, command: [x]}]}", i, i/10))
		newestFirst = append(newestFirst, fmt.Sprint("j", 119-i))
	}
	u.Apply(docs...)
	u.As("other", "--role", "submitter").Apply(harness.Script("theirs", 1, "true", "queue: research"))
	u.Must("cancel", "j7")
	v := u.Visitor()
	for query, want := range map[string][]string{
		"state=Cancelled": {"j7"}, "queue=research": {"theirs"}, "owner=other": {"theirs"}, "search=eir": {"theirs"},
		"search=tens%3D3": newestFirst[80:90], "search=tens%3D3+5": {"j35"}, "search=" + u.Status("j9").GetId(): {"j9"},
		"queue=none": nil, "owner=other&state=Cancelled": nil, "from=x": nil, "search=%ff": nil,
	} {
		require.Equal(t, want, found(listedJob, v.Page("/jobs?"+query)), query)
	}
	var listed []string
	for next := []string{"?owner=admin"}; next != nil; {
		page := v.Page("/jobs" + next[0])
		listed, next = append(listed, found(listedJob, page)...), found(`href="([^"]*)" rel="next"`, page)
	}
	require.Equal(t, newestFirst, listed)
}

func TestDashboardShowsTheFederationsNumbers(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("j", 3, "sleep 600", "queue: research"), "{kind: Queue, name: a.b}", "{kind: Queue, name: a-b}",
		"{kind: Reservation, name: r, queue: research, arrival: +30h, deadline: +33h, period: 48h, until: +100h, stages: [{resources: {cpu: 1}, count: 2, duration: 2h}]}")
	u.Await("j", musterv1.JobStatus_Running)
	u.Must("cordon", "west")
	v := u.Visitor()
	require.Equal(t, []string{"east-0: 100% CPU", "north-0: idle", "west-0: idle, Cordoned"}, found(`<i class="s\d" title="([^"]*)`, v.Page("/")))

	require.Equal(t, []string{"a", "a.b", "a-b", "analytics", "default", "research"}, found(`id="queue-([^"]*)`, v.Page("/queues")))
	for query, guaranteeAndUsed := range map[string][]string{"": {"4", "3"}, "cluster=east": {"0", "3"}, "cluster=north": {"0", "0"}, "resource=memory": {"0", "0"}} {
		_, row, _ := strings.Cut(v.Page("/queues?"+query), "queue-research")
		require.Equal(t, guaranteeAndUsed, found(`<td class="number[^>]*>([^<]*)`, row)[:2], query)
	}

	require.Equal(t, []string{"1.04%", "1.04%"}, found(`<rect [^>]*width="([^"]*)`, v.Page("/calendar")), "two hours of eight days, twice")
	require.NotContains(t, v.Page("/calendar?zoom=Hour"), "<rect")

	for query, rows := range map[string][]string{"": {"research"}, "by=owner&days=364": {"admin"}, "by=model": {""}, "queue=analytics": nil, "resource=memory": nil} {
		require.Equal(t, rows, found(`id="usage-([^"]*)`, v.Page("/usage?"+query)), query)
	}
	require.Contains(t, html.UnescapeString(v.Page("/usage?queue=reserch")), `There is no queue "reserch" (did you mean "research"?)`)
}

func TestDashboardShowsTheEndOfLongOutput(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("j", 2, `seq 100000; printf '10%%\r\033[1mrank %s\033[0m\n' $RANK`))
	u.Await("j", musterv1.JobStatus_Succeeded)
	v := u.Visitor()
	var page string
	for source := "?rank=1"; !strings.Contains(page, "rank 1\n"); source = found(`data-source="([^"]*)"`, page)[0] {
		page = v.Page("/jobs/j" + source)
		require.Contains(t, page, "<samp>")
	}
	shown := found(`<samp>([^<]*)`, page)
	require.Regexp(t, `^\d{5}\n(?s:.*)\n100000\nrank 1\n$`, shown[0])
	require.Equal(t, shown, found(`<samp>([^<]*)`, v.Page("/jobs/j"+found(`data-source="([^"]*)"`, page)[0])))
	require.Equal(t, u.Must("logs", "j", "--rank", "1"), v.Page("/jobs/j/logs?rank=1"))
}

func TestDashboardOpensTheOutputOfTheRankThatFailed(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("j", 3, "echo rank $RANK; test $RANK != 2"))
	u.Await("j", musterv1.JobStatus_Failed)
	require.Equal(t, []string{"rank 2\n"}, found(`<samp>([^<]*)`, u.Visitor().Page("/jobs/j")))
}

func TestDashboardShowsAnArrayAndWhatComesAfterIt(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("sweep", 1, "case $MUSTER_TASK in 0) exit 0;; 1) exit 1;; esac; sleep 600", "array: {count: 4, parallel: 1}"),
		harness.Script("summary", 1, "true", "afterAny: [sweep]"))
	u.Await("sweep:2", musterv1.JobStatus_Running)
	v, id := u.Visitor(), u.Status("sweep").GetId()
	require.Equal(t, []string{"summary", "sweep"}, found(listedJob, v.Page("/jobs")))
	require.Equal(t, []string{"25.00%", "25.00%", "25.00%", "25.00%"}, found(`<rect class="task [^>]* width="([^"]*)`, v.Page("/jobs")))

	page := v.Page("/jobs/sweep")
	require.Equal(t, []string{"Succeeded", "Failed", "Running", "Pending"}, found(`<a class="task (\w+)`, page))
	require.Regexp(t, `Waiting for it</dt>.*>summary</a>.*afterAny: not met`, page)
	require.Regexp(t, `It waits for</dt>.*href="/jobs/`+id+`">sweep</a>`, v.Page("/jobs/summary"))
	require.Contains(t, v.Page(found(`<a class="task Failed" href="([^"]*)`, page)[0]), "exited with code 1")
}

func TestDashboardSessionOutlivesALeader(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	r.Apply(harness.Script("j", 1, "true"))
	replicas, cfg := r.ByRole(), r.Config()
	cfg.Address = replicas[1].Address
	response, err := r.Connect(cfg).SignIn(t.Context(), new(musterv1.SignInRequest))
	require.NoError(t, err)
	v := r.Stranger().Follow(response.GetLink())
	require.Equal(t, "http://"+replicas[1].Address, v.Origin)
	v.Gets(http.StatusOK, "POST /jobs/j/cancel", "Origin", v.Origin)

	replicas[0].Stop(syscall.SIGKILL)
	harness.Eventually(t, "there is a page again", func() bool {
		code, _ := v.Ask("GET /jobs/j")
		require.NotEqual(t, http.StatusUnauthorized, code)
		return code == http.StatusOK
	})
}

func TestDashboardCookieIsSecureUnderTLS(t *testing.T) {
	f := harness.NewTLSSite(t)
	request, err := http.NewRequest(http.MethodGet, f.Link(), nil)
	require.NoError(t, err)
	response, err := (&http.Transport{TLSClientConfig: f.Trust(), DisableKeepAlives: true}).RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Contains(t, response.Header.Get("Set-Cookie"), "HttpOnly; Secure; SameSite=Lax")
}
