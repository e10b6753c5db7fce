package dashboard

import (
	"context"
	"net/http"
	"strings"

	"google.golang.org/grpc"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A lister is one of the API's calls that list, and a listing is its response.
type lister[L any] = func(context.Context, *musterv1.ListRequest, ...grpc.CallOption) (L, error)

type listing[M any] interface {
	GetItems() []M
	GetNextPageToken() string
}

// all fetches every page of a list.
func all[M any, L listing[M]](ctx context.Context, list lister[L]) ([]M, error) {
	var items []M
	request := new(musterv1.ListRequest)
	for {
		response, err := list(ctx, request)
		if err != nil {
			return nil, err
		}
		items = append(items, response.GetItems()...)
		request.PageToken = response.GetNextPageToken()
		if request.GetPageToken() == "" {
			return items, nil
		}
	}
}

// param returns a part of the path or a parameter, as text that the API can carry.
func param(r *http.Request, name string) string {
	text := r.PathValue(name)
	if text == "" {
		text = r.URL.Query().Get(name)
	}
	return strings.ToValidUTF8(strings.TrimSpace(text), "\uFFFD")
}
