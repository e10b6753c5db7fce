package dashboard

import (
	"encoding/base64"
	"encoding/json"
	"html/template"
	"net/http"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/muster-sched/muster/broker/internal/auth"
)

const (
	sessionLife = 7 * 24 * time.Hour
	sealPurpose = "dashboard session"
)

// A session travels sealed in a cookie, and is kept nowhere else. So it is good at any broker, and outlives a leader.
type session struct {
	Authorization string
	Until         time.Time
}

// cookie has a name for each federation, since browsers do not keep the ports of one host apart.
func (d *dashboard) cookie(r *http.Request) *http.Cookie {
	name := "muster-" + d.door.Secret.Derive("cookie")[:8]
	return &http.Cookie{Name: name, Path: "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode}
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodHead { // it is only being looked at
		turnAway(w, "")
		return
	}
	authorization, good := d.door.Codes.Redeem(r.URL.Query().Get("code"), time.Now())
	if !good {
		turnAway(w, "This link has been used, or has expired.")
		return
	}
	plain, _ := json.Marshal(session{Authorization: authorization, Until: time.Now().Add(sessionLife)}) // it cannot fail
	cookie := d.cookie(r)
	cookie.Value = base64.RawURLEncoding.EncodeToString(d.door.Secret.Seal(sealPurpose, plain))
	cookie.MaxAge = int(sessionLife.Seconds())
	http.SetCookie(w, cookie)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (d *dashboard) signOut(w http.ResponseWriter, r *http.Request) {
	cookie := d.cookie(r)
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// authorization returns a request's own header, or else that of its session, or nothing.
func (d *dashboard) authorization(r *http.Request) string {
	if header := r.Header.Get("Authorization"); header != "" {
		return header
	}
	s, err := d.openSession(r)
	if err != nil || time.Now().After(s.Until) {
		return ""
	}
	return s.Authorization
}

func (d *dashboard) openSession(r *http.Request) (s session, _ error) {
	cookie, err := r.Cookie(d.cookie(r).Name)
	if err != nil {
		return s, err
	}
	sealed, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil {
		return s, err
	}
	plain, err := d.door.Secret.Open(sealPurpose, sealed)
	if err != nil {
		return s, err
	}
	err = json.Unmarshal(plain, &s)
	return s, err
}

// authenticate gives a request the context in which to call the API as its visitor.
func (d *dashboard) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization := d.authorization(r)
		if authorization == "" {
			turnAway(w, "")
			return
		}
		caller, err := d.door.Identify(authorization)
		if err != nil {
			turnAway(w, "Your token is unknown, revoked or expired.")
			return
		}
		ctx := metadata.AppendToOutgoingContext(auth.With(r.Context(), caller), "authorization", authorization)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

var signInPage = template.Must(template.ParseFS(files, "pages/signin.html"))

// turnAway sends a page that carries its own style, since the style sheet takes a credential too.
func turnAway(w http.ResponseWriter, why string) {
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("WWW-Authenticate", "Bearer")
	w.WriteHeader(http.StatusUnauthorized)
	_ = signInPage.Execute(w, why) // the visitor may have gone
}
