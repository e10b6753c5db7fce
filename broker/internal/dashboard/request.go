package dashboard

import (
	"context"
	"net/http"
	"strings"

	"google.golang.org/grpc"

	"github.com/muster-sched/muster/proto/musterv1"
)

type listing[M any] interface {
	GetItems() []M
	GetNextPageToken() string
}

// all fetches every page of a list.
func all[M any, L listing[M]](ctx context.Context, list func(context.Context, *musterv1.ListRequest, ...grpc.CallOption) (L, error)) (items []M, _ error) {
	for request := new(musterv1.ListRequest); ; {
		response, err := list(ctx, request)
		items = append(items, response.GetItems()...)
		if request.PageToken = response.GetNextPageToken(); request.GetPageToken() == "" {
			return items, err
		}
	}
}

// param returns a part of the path or a parameter, as text that the API can carry.
func param(r *http.Request, name string) string {
	text := r.PathValue(name)
	if text == "" {
		text = r.FormValue(name)
	}
	return strings.ToValidUTF8(strings.TrimSpace(text), "\uFFFD")
}
