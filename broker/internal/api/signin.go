package api

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/proto/musterv1"
)

// SignIn links to the address at which the caller has reached a broker, since its browser can most likely do the same.
func (s *server) SignIn(ctx context.Context, _ *musterv1.SignInRequest) (*musterv1.SignInResponse, error) {
	host := cmp.Or(header(ctx, "x-forwarded-host"), header(ctx, ":authority"))
	link := url.URL{Scheme: "http", Host: host, Path: auth.SignInPath}
	if s.Members.TLS != nil {
		link.Scheme = "https"
	}
	link.RawQuery = "code=" + s.Door.Codes.Issue(auth.From(ctx), header(ctx, "authorization"), time.Now())
	return &musterv1.SignInResponse{Link: link.String()}, nil
}
