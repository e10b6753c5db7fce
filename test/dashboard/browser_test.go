//go:build browser

package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// A browser is chromium with one tab.
type browser struct {
	t    testing.TB
	site string
	tab  func() context.Context
}

// newBrowser returns one that is signed in.
func newBrowser(u harness.User) browser {
	ctx, stop := context.WithTimeout(context.Background(), 5*harness.Patience)
	ctx, quit := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.WindowSize(1280, 800))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	u.T.Cleanup(func() {
		closeTab()
		quit()
		stop()
	})
	b := browser{u.T, u.Stranger().Origin, func() context.Context { return ctx }}
	b.open("/")
	b.sees("main", "muster dashboard")
	b.do(chromedp.Navigate(u.Link()))
	b.sees("h1", "Fleet")
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.tab(), steps...))
}

func (b browser) open(path string) { b.do(chromedp.Navigate(b.site + path)) }

// leave takes a step that leads to another page, and returns the status of that.
func (b browser) leave(step chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.tab(), step)
	require.NoError(b.t, err)
	return int(response.Status)
}

// value returns that of some JavaScript, as text.
func (b browser) value(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.tab(), chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return text
}

// sees waits until an element has some text.
func (b browser) sees(selector, words string) {
	b.t.Helper()
	harness.Eventually(b.t, selector+" says "+words, func() bool {
		text, _ := chromedp.Run(b.tab(), chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q).innerText", selector))) // it may be loading
		return strings.Contains(text, words)
	})
}

// tabTo presses Tab until the focus is on an element with some text.
func (b browser) tabTo(text string) {
	b.t.Helper()
	for presses := 0; b.value("document.activeElement.innerText") != text; presses++ {
		require.Less(b.t, presses, 100, "the keyboard does not reach %q", text)
		b.do(chromedp.KeyEvent(kb.Tab))
	}
}

func TestBrowserFollowsAJobFromWaitingToFinished(t *testing.T) {
	u := harness.NewDev(t)
	room, more, end := harness.NewGate(t), harness.NewGate(t), harness.NewGate(t)
	u.Apply(harness.Script("first", 7, room.Wait(), "maxClusters: 3"))
	u.Await("first", musterv1.JobStatus_Running)
	u.Apply(harness.Script("second", 1, "seq 200; "+more.Wait()+"; echo $((6*7))nd; "+end.Wait()))
	b := newBrowser(u)
	b.sees("#cluster-east", "1 full")
	b.leave(chromedp.Click(chromedp.CSS(`#backlog a[href$=Pending]`)))
	b.leave(chromedp.Click(chromedp.CSS(`.jobs tbody th a`)))
	b.sees(".heading", "Pending")
	b.sees("#explanation", "east")
	b.value("window.sameDocument = true")

	room.Open()
	b.sees(".heading", "Running")
	b.sees("#output", "200")
	require.NotEqual(t, "0", b.value("output.scrollTop"), "it follows the output")
	b.value("output.scrollTop = 40")
	more.Open()
	b.sees("#output", "42nd")
	require.Equal(t, "40", b.value("output.scrollTop"), "unless the reader has scrolled back")
	end.Open()
	b.sees(".heading", "Succeeded")
	require.Equal(t, "true", b.value("window.sameDocument"))
}

func TestBrowserCancelsAJobByKeyboard(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("doomed", 1, "sleep 600"))
	b := newBrowser(u)
	for _, link := range []string{"Jobs", "doomed"} {
		b.tabTo(link)
		b.leave(chromedp.KeyEvent(kb.Enter))
	}
	b.tabTo("Cancel job")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.tabTo("Yes, cancel it")
	u.Apply(harness.Script("doomed", 1, "sleep 600", "priority: 4711"))
	b.sees("aside", "4711") // an update leaves the question open, and the focus in it
	b.leave(chromedp.KeyEvent(kb.Enter))
	b.sees(".heading", "Cancelled")
}

func TestBrowserKeepsTypedTextAndFocusThroughUpdates(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("older", 1, "true"), harness.Script("old", 1, "sleep 600"))
	b := newBrowser(u)
	b.open("/jobs")
	b.do(chromedp.SendKeys(chromedp.ID("search"), "new"))
	b.tabTo("old")
	u.Await("older", musterv1.JobStatus_Succeeded)
	u.Must("delete", "job", "older")
	u.Apply(harness.Script("new", 1, "true"))
	b.sees(".jobs", "new")
	require.Equal(t, "new,old", b.value(`[...document.querySelectorAll(".jobs tbody th")].map((th) => th.innerText)`))
	require.Equal(t, "old", b.value("document.activeElement.innerText"))
	b.leave(chromedp.SendKeys(chromedp.ID("search"), kb.Enter))
	require.Equal(t, "?search=new&queue=&owner=", b.value("location.search"))

	u.Must("token", "revoke", "admin")
	b.sees("main", "revoked")
}

func TestBrowserFollowsUsageFromAQueueToItsOwners(t *testing.T) {
	u := harness.NewDev(t)
	alice := u.As("alice", "--role", "submitter")
	alice.Apply(harness.Script("j", 1, "sleep 600", "queue: research"))
	b := newBrowser(u)
	b.leave(chromedp.Click(chromedp.CSS(`nav a[href="/usage"]`)))
	b.sees(".usage table", "research")
	u.Apply(harness.Script("j", 1, "sleep 600", "queue: analytics"))
	b.sees(".usage table", "analytics") // by an update
	require.Equal(t, "true", b.value(`document.querySelector(".chart .series0").getBoundingClientRect().height > 0`))

	b.leave(chromedp.Click(chromedp.CSS("#usage-research a")))
	b.leave(chromedp.Click(chromedp.CSS(`a[href*="days=7"]`)))
	require.Equal(t, "?by=owner&days=7&queue=research", b.value("location.search"))
	require.Equal(t, "Total,alice", b.value(`[...document.querySelectorAll(".usage tbody th")].map((th) => th.innerText)`))
}

func TestBrowserShowsACommandThatIsHTML(t *testing.T) {
	u := harness.NewDev(t)
	b := newBrowser(u)
	late := harness.NewGate(t)
	u.Apply(harness.Script("j", 1, late.Wait()+"; echo '"+markup+"'"))
	b.open("/jobs/j")
	b.sees("#command pre", markup)
	late.Open()
	b.sees("#output", markup)
	require.Equal(t, "0", b.value(`document.querySelectorAll("main img, main script").length`))
}

func TestBrowserLetsNoOtherSiteCancel(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("j", 1, "sleep 600"))
	b := newBrowser(u)
	// This is on the same host, so the browser does send the cookie.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s/jobs/j/cancel"><button>Go</button></form>`, b.site)
	}))
	t.Cleanup(other.Close)
	b.do(chromedp.Navigate(other.URL))
	require.Equal(t, http.StatusForbidden, b.leave(chromedp.Click(chromedp.CSS("button"))))
	u.Await("j", musterv1.JobStatus_Running)
}
