// Package dashboard serves the pages in which people see a federation, for one term of a leader.
//
// It calls the admin API with the visitor's own token, so roles, redaction, limits and the audit log need no rules here.
// It reads the View itself only for sums that any viewer may know, and that would be slow to gather from lists.
package dashboard

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/proto/musterv1"
)

//go:embed pages static
var files embed.FS

// Pages have no inline script or style, so text that slipped through as markup could still do nothing.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// So many pages are made at once for one token. A page's sums are work that the API's limits do not see.
const pagesAtOnce = 4

type dashboard struct {
	api     musterv1.AdminClient
	door    auth.Door
	problem *template.Template
	pages   *inflight.Limit
}

// New returns the pages. It checks credentials itself.
func New(api musterv1.AdminClient, door auth.Door) http.Handler {
	d := &dashboard{api: api, door: door, problem: parse("problem"), pages: inflight.NewLimit(pagesAtOnce)}
	inside := http.NewServeMux()
	inside.Handle("GET /{$}", page(d, "fleet", d.fleet))
	inside.Handle("GET /queues", page(d, "queues", d.queues))
	inside.Handle("GET /jobs", page(d, "jobs", d.jobs))
	inside.Handle("GET /jobs/{job}", page(d, "job", d.job))
	inside.Handle("GET /calendar", page(d, "calendar", d.calendar))
	inside.Handle("GET /usage", page(d, "usage", d.usage))
	inside.HandleFunc("GET /jobs/{job}/logs", d.logs)
	inside.HandleFunc("POST /jobs/{job}/cancel", d.cancel)
	inside.HandleFunc("POST /signout", d.signOut)
	inside.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, r.URL.Path)
	})
	inside.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		d.fail(w, r, cause.NoSuchPage.Err(nil))
	})

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+auth.SignInPath, d.signIn)
	mux.Handle("/", d.authenticate(inside))
	guarded := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// No page takes a body. One that lay unread would block its connection, which a follower shares among its callers.
		_ = r.Body.Close()
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}

// Split sends each request to the API or to the pages.
func Split(api, pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route.IsGRPC(r) || strings.HasPrefix(r.URL.Path, "/v1/") {
			api.ServeHTTP(w, r)
			return
		}
		pages.ServeHTTP(w, r)
	})
}

func parse(name string) *template.Template {
	return template.Must(template.New("layout.html").Funcs(formats).ParseFS(files, "pages/layout.html", "pages/"+name+".html"))
}

// page serves a template with what a function gathers for it.
func page[T any](d *dashboard, name string, gather func(*http.Request) (T, error)) http.Handler {
	t := parse(name)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var html []byte
		err := d.pages.Do(r.Context(), auth.From(r.Context()).GetName(), func() error {
			content, err := gather(r)
			if err != nil {
				return err
			}
			html, err = d.render(r, t, content)
			return err
		})
		if err != nil {
			d.fail(w, r, err)
			return
		}
		writeHTML(w, http.StatusOK, html)
	})
}

// fail sends a page that says what has gone wrong.
func (d *dashboard) fail(w http.ResponseWriter, r *http.Request, err error) {
	// The term's end has cut the request short. A visitor who has gone sees nothing.
	if status.Code(err) == codes.Canceled || errors.Is(err, context.Canceled) {
		err = cause.LeadPassed.Err(nil)
	}
	code := runtime.HTTPStatusFromCode(status.Code(err))
	problem := struct{ Title, Message string }{http.StatusText(code), status.Convert(err).Message()}
	html, err := d.render(r, d.problem, problem)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	writeHTML(w, code, html)
}

// A frame is what every template gets.
type frame struct {
	Page   any
	Caller auth.Caller
	// Section is the first part of the path.
	Section string
	Query   url.Values
	Paused  bool
}

// With returns a link to the same page from its start, with one parameter changed, and without some others.
func (f frame) With(key, value string, without ...string) string {
	query := maps.Clone(f.Query)
	query.Del("from")
	for _, other := range without {
		query.Del(other)
	}
	query.Set(key, value)
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return "?" + query.Encode()
}

// WithBoth is With for two parameters.
func (f frame) WithBoth(key, value, otherKey, otherValue string) string {
	f.Query = maps.Clone(f.Query)
	f.Query.Set(otherKey, otherValue)
	return f.With(key, value)
}

func (d *dashboard) render(r *http.Request, t *template.Template, content any) ([]byte, error) {
	section, _, _ := strings.Cut(r.URL.Path[1:], "/")
	var html bytes.Buffer
	err := t.Execute(&html, frame{
		Page:    content,
		Caller:  auth.From(r.Context()),
		Section: section,
		Query:   r.URL.Query(),
		Paused:  d.door.Replica.View.Get().Paused(),
	})
	return html.Bytes(), err
}

func writeHTML(w http.ResponseWriter, code int, html []byte) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = w.Write(html) // the visitor may have gone
}
