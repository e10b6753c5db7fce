package harness

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A visitor uses the dashboard without a browser.
type visitor struct {
	t      testing.TB
	site   string
	client *http.Client
}

func (u user) stranger() visitor {
	jar, err := cookiejar.New(nil)
	require.NoError(u.t, err)
	address, _, _ := strings.Cut(u.config().Address, ",")
	return visitor{u.t, "http://" + address, &http.Client{Jar: jar}}
}

func (u user) link() string { return strings.TrimSpace(u.must("dashboard")) }

func (u user) visitor() visitor { return u.stranger().follow(u.link()) }

func (v visitor) follow(link string) visitor {
	v.site, _, _ = strings.Cut(link, "/signin")
	v.page(strings.TrimPrefix(link, v.site))
	return v
}

// ask takes a route such as "GET /", and headers' names and values in turn.
func (v visitor) ask(route string, headers ...string) (int, string) {
	v.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, v.site+path, nil)
	require.NoError(v.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.client.Do(request)
	require.NoError(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	return response.StatusCode, string(body)
}

func (v visitor) gets(want int, route string, headers ...string) string {
	v.t.Helper()
	code, body := v.ask(route, headers...)
	require.Equal(v.t, want, code, "%s: %s", route, body)
	return body
}

func (v visitor) page(path string) string {
	v.t.Helper()
	return v.gets(http.StatusOK, "GET "+path)
}

// found returns the first group of each match.
func found(pattern, page string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		groups = append(groups, html.UnescapeString(match[1]))
	}
	return groups
}

const listedJob = `<th scope="row"><a [^>]*>([^<]*)`

func TestDashboardLinkSignsInOnceAndOpensOnlyThePages(t *testing.T) {
	u := newDev(t)
	v, link := u.stranger(), u.link()
	signIn, paths := strings.TrimPrefix(link, v.site), []string{"/", "/queues", "/jobs", "/calendar", "/static/style.css", "/static/live.js"}
	require.NotContains(t, link, u.config().Token)
	for _, path := range append(paths, "/jobs/x", "/jobs/x/logs", "/nowhere", "/signin") {
		require.Contains(t, v.gets(http.StatusUnauthorized, "GET "+path), "muster dashboard")
	}
	v.gets(http.StatusUnauthorized, "HEAD "+signIn)
	v.follow(link)
	require.Contains(t, u.stranger().gets(http.StatusUnauthorized, "GET "+signIn), "has been used")

	// Another federation on this host takes nothing away.
	other := user{t, t.TempDir()}
	other.dev()
	v.follow(other.link())
	for _, path := range paths {
		v.page(path)
		u.stranger().gets(http.StatusOK, "GET "+path, "Authorization", "Bearer "+u.config().Token)
	}
	for _, path := range []string{"/v1/jobs", "/metrics"} {
		v.gets(http.StatusUnauthorized, "GET "+path)
	}
	for _, path := range []string{"/nowhere", "/jobs/none", "/jobs/%ff", "/queues?cluster=none"} {
		v.gets(http.StatusNotFound, "GET "+path)
	}

	cookie := v.client.Jar.Cookies(&url.URL{Scheme: "http", Host: u.config().Address})[0]
	u.stranger().gets(http.StatusOK, "GET /", "Cookie", cookie.String())
	cookie.Value = "AAAA" + cookie.Value[4:]
	u.stranger().gets(http.StatusUnauthorized, "GET /", "Cookie", cookie.String())
	v.gets(http.StatusUnauthorized, "POST /signout")
	v.gets(http.StatusUnauthorized, "GET /")
}

func TestDashboardKeepsToRolesAndItsOwnForms(t *testing.T) {
	admin := newDev(t)
	owner := admin.as("owner", "--role", "submitter")
	owner.apply("{kind: Job, name: j, podSets: [{command: [sh, -c, 'echo hush$KEY; sleep 600'], env: {KEY: hush}}]}")
	path := "/jobs/" + owner.await("j", musterv1.JobStatus_Running).GetId()
	cancel := "POST " + path + "/cancel"

	for _, role := range []string{"viewer", "submitter"} {
		v := admin.as(role, "--role", role).visitor()
		require.NotRegexp(t, "hush|/cancel", v.page(path))
		v.gets(http.StatusForbidden, "GET "+path+"/logs")
		v.gets(http.StatusForbidden, cancel)
		admin.must("token", "revoke", role)
		require.Contains(t, v.gets(http.StatusUnauthorized, "GET "+path), "revoked")
	}
	for _, v := range []visitor{admin.visitor(), owner.visitor()} {
		eventually(t, "the page has its output", func() bool { return strings.Contains(v.page(path), "hushhush") })
		require.Equal(t, "hushhush\n", v.page(path+"/logs"))
		v.gets(http.StatusForbidden, cancel, "Sec-Fetch-Site", "cross-site")
		v.gets(http.StatusForbidden, cancel, "Sec-Fetch-Site", "same-site")
		v.gets(http.StatusForbidden, cancel, "Origin", "http://elsewhere.example")
		v.gets(http.StatusNotFound, "GET "+path+"/cancel")
	}
	require.Equal(t, musterv1.JobStatus_Running, owner.status("j").GetState())
	owner.visitor().gets(http.StatusOK, cancel, "Sec-Fetch-Site", "same-origin")
	owner.await("j", musterv1.JobStatus_Cancelled)
}

const markup = `"></pre><img src=x onerror=document.title=1><script>document.title=1</script>`

func TestDashboardShowsUsersTextAsText(t *testing.T) {
	u := newDev(t)
	u.apply(fmt.Sprintf("{kind: Job, name: j, podSets: [{command: [echo, %q], env: {KEY: %[1]q}}]}", markup),
		fmt.Sprintf("{kind: Job, name: bad, podSets: [{command: [%q]}]}", markup))
	u.await("j", musterv1.JobStatus_Succeeded)
	u.await("bad", musterv1.JobStatus_Failed)
	v, text := u.visitor(), url.QueryEscape(markup)
	for _, path := range []string{"/jobs/j", "/jobs/bad", "/jobs/" + text, "/jobs?search=" + text, "/jobs?queue=" + text, "/jobs?state=" + text, "/queues?resource=" + text} {
		_, page := v.ask("GET " + path)
		require.NotRegexp(t, "<img.src=x|<script>", page, path)
		require.Contains(t, page, "&lt;script&gt;", path)
	}
	response, err := v.client.Get(v.site + "/jobs/j/logs")
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, "text/plain; charset=utf-8", response.Header.Get("Content-Type"))
	require.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'")
}

func TestDashboardFiltersAndPagesJobs(t *testing.T) {
	u := newDev(t)
	var docs, newestFirst []string
	for i := range 120 {
		docs = append(docs, fmt.Sprintf("{kind: Job, name: j%d, labels: {tens: '%d'}, podSets: [{resources: {cpu: 99}, command: [x]}]}", i, i/10))
		newestFirst = append(newestFirst, fmt.Sprint("j", 119-i))
	}
	u.apply(docs...)
	u.as("other", "--role", "submitter").apply(script("theirs", 1, "true", "queue: research"))
	u.must("cancel", "j7")
	v := u.visitor()
	for query, want := range map[string][]string{
		"state=Cancelled": {"j7"}, "queue=research": {"theirs"}, "owner=other": {"theirs"}, "search=eir": {"theirs"},
		"search=tens%3D3": newestFirst[80:90], "search=tens%3D3+5": {"j35"}, "search=" + u.status("j9").GetId(): {"j9"},
		"queue=none": nil, "owner=other&state=Cancelled": nil, "from=x": nil, "search=%ff": nil,
	} {
		require.Equal(t, want, found(listedJob, v.page("/jobs?"+query)), query)
	}
	var listed []string
	for next := []string{"?owner=admin"}; next != nil; {
		page := v.page("/jobs" + next[0])
		listed, next = append(listed, found(listedJob, page)...), found(`href="([^"]*)" rel="next"`, page)
	}
	require.Equal(t, newestFirst, listed)
}

func TestDashboardShowsTheFederationsNumbers(t *testing.T) {
	u := newDev(t)
	u.apply(script("j", 3, "sleep 600", "queue: research"), "{kind: Queue, name: a.b}", "{kind: Queue, name: a-b}",
		"{kind: Reservation, name: r, queue: research, arrival: +30h, deadline: +33h, period: 48h, until: +100h, stages: [{resources: {cpu: 1}, count: 2, duration: 2h}]}")
	u.await("j", musterv1.JobStatus_Running)
	u.must("cordon", "west")
	v := u.visitor()
	require.Equal(t, []string{"east-0: 100% CPU", "north-0: idle", "west-0: idle, Cordoned"}, found(`<i class="s\d" title="([^"]*)`, v.page("/")))

	require.Equal(t, []string{"a", "a.b", "a-b", "analytics", "default", "research"}, found(`id="queue-([^"]*)`, v.page("/queues")))
	for query, guaranteeAndUsed := range map[string][]string{"": {"4", "3"}, "cluster=east": {"0", "3"}, "cluster=north": {"0", "0"}, "resource=memory": {"0", "0"}} {
		_, row, _ := strings.Cut(v.page("/queues?"+query), "queue-research")
		require.Equal(t, guaranteeAndUsed, found(`<td class="number[^>]*>([^<]*)`, row)[:2], query)
	}

	require.Equal(t, []string{"1.04%", "1.04%"}, found(`<rect [^>]*width="([^"]*)`, v.page("/calendar")), "two hours of eight days, twice")
	require.NotContains(t, v.page("/calendar?zoom=Hour"), "<rect")
}

func TestDashboardShowsTheEndOfLongOutput(t *testing.T) {
	u := newDev(t)
	u.apply(script("j", 2, `seq 100000; printf '10%%\r\033[1mrank %s\033[0m\n' $RANK`))
	u.await("j", musterv1.JobStatus_Succeeded)
	v := u.visitor()
	var page string
	for source := "?rank=1"; !strings.Contains(page, "rank 1\n"); source = found(`data-source="([^"]*)"`, page)[0] {
		page = v.page("/jobs/j" + source)
		require.Contains(t, page, "<samp>")
	}
	shown := found(`<samp>([^<]*)`, page)
	require.Regexp(t, `^\d{5}\n(?s:.*)\n100000\nrank 1\n$`, shown[0])
	require.Equal(t, shown, found(`<samp>([^<]*)`, v.page("/jobs/j"+found(`data-source="([^"]*)"`, page)[0])))
	require.Equal(t, u.must("logs", "j", "--rank", "1"), v.page("/jobs/j/logs?rank=1"))
}

func TestDashboardSessionOutlivesALeader(t *testing.T) {
	t.Parallel()
	r := newTrio(t)
	r.apply(script("j", 1, "true"))
	seats, cfg := r.byRole(), r.config()
	cfg.Address = seats[1].address
	response, err := r.connect(cfg).SignIn(t.Context(), new(musterv1.SignInRequest))
	require.NoError(t, err)
	v := r.stranger().follow(response.GetLink())
	require.Equal(t, "http://"+seats[1].address, v.site)
	v.gets(http.StatusOK, "POST /jobs/j/cancel", "Origin", v.site)

	seats[0].stop(syscall.SIGKILL)
	eventually(t, "there is a page again", func() bool {
		code, _ := v.ask("GET /jobs/j")
		require.NotEqual(t, http.StatusUnauthorized, code)
		return code == http.StatusOK
	})
}

func TestDashboardCookieIsSecureUnderTLS(t *testing.T) {
	f := newFortress(t)
	request, err := http.NewRequest(http.MethodGet, f.link(), nil)
	require.NoError(t, err)
	response, err := (&http.Transport{TLSClientConfig: f.trust(), DisableKeepAlives: true}).RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Contains(t, response.Header.Get("Set-Cookie"), "HttpOnly; Secure; SameSite=Lax")
}

// BenchmarkDashboard times each page, and Explain, with 10,000 full nodes and 100,000 jobs, of which 80,000 wait.
func BenchmarkDashboard(b *testing.B) {
	const jobs, queues, tries = 100_000, 50, 20
	u := user{b, b.TempDir()}
	u.dev("--fleet", simulatedFleet(b, 10, 1000))
	var docs []string
	for i := range queues {
		docs = append(docs, fmt.Sprintf("{kind: Queue, name: g%d.q%d, guarantee: {cpu: 4000}}", i%5, i),
			fmt.Sprintf("{kind: Reservation, name: r%d, queue: g%d.q%[1]d, arrival: +%dh, deadline: +%dh, period: 24h, until: +720h, stages: [{count: 8, resources: {cpu: 32}, duration: 1h}]}", i, i%5, 5+i%12, 7+i%12))
	}
	u.apply(docs...)
	request := applying()
	for i := range jobs {
		job := sleeper(fmt.Sprintf("g%d.q%d", i%5, i%queues), "16", 2*time.Hour)
		job.Name, job.TimeLimit, job.Labels = fmt.Sprint("job-", i), "3h", map[string]string{"sweep": fmt.Sprint("s", i/100)}
		request.Documents = append(request.Documents, applying(job).GetDocuments()...)
	}
	api, v := u.connect(u.config()), u.visitor()
	_, err := api.Apply(b.Context(), request)
	require.NoError(b, err)
	eventually(b, "the fleet is full", func() bool { return strings.Contains(v.page("/"), "<b>20,000</b> running") })

	measure := func(name string, call func()) {
		b.Run(name, func(b *testing.B) {
			times := make([]time.Duration, tries)
			for i := range times {
				began := time.Now()
				call()
				times[i] = time.Since(began)
			}
			reportSpread(b, "", times)
		})
	}
	for _, page := range [][2]string{
		{"Fleet", "/"},
		{"Queues", "/queues"},
		{"Calendar", "/calendar"},
		{"Jobs", "/jobs"},
		{"JobsByState", "/jobs?state=Running"},
		{"JobsByName", "/jobs?search=job-0"},
		{"JobsByLabel", "/jobs?search=sweep%3Ds0"},
		{"RunningJob", "/jobs/job-0"},
		{"WaitingJob", "/jobs/job-99999"},
	} {
		measure(page[0], func() { v.page(page[1]) })
	}
	measure("Explain", func() {
		_, err := api.Explain(b.Context(), &musterv1.ExplainRequest{Job: "job-99999"})
		require.NoError(b, err)
	})
}
