package gateway

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

// GetReport answers with the longest report, or with an empty one for a single owner.
func (s *stub) GetReport(_ context.Context, req *musterv1.ReportRequest) (*musterv1.Report, error) {
	report := new(musterv1.Report)
	if req.GetOwner() != "" {
		return report, nil
	}
	hours := map[string]float64{"nvidia.com/gpu": 1.5}
	for i := range musterv1.MaxReportItems {
		report.Items = append(report.Items, &musterv1.ReportItem{Owner: new(fmt.Sprint("owner", i)), Hours: hours})
	}
	return report, nil
}

// as serves the requests of a viewer's token.
func (s *stub) as(token string) http.HandlerFunc {
	caller := auth.Caller{Token: &musterv1.Token{Name: token, Role: federation.Viewer}}
	return func(w http.ResponseWriter, r *http.Request) {
		s.gateway.ServeHTTP(w, r.WithContext(auth.With(r.Context(), caller)))
	}
}

func TestTheLongestReportGetsThroughInBothProtocols(t *testing.T) {
	s := newStub(t, 10)
	server := httptest.NewUnstartedServer(s.as("viewer"))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()
	api, err := client.New(client.Config{Address: server.Listener.Addr().String()})
	require.NoError(t, err)
	defer api.Close()
	report, err := api.GetReport(t.Context(), new(musterv1.ReportRequest))
	require.NoError(t, err)
	require.Len(t, report.GetItems(), musterv1.MaxReportItems)

	response := httptest.NewRecorder()
	s.as("viewer")(response, httptest.NewRequest(http.MethodGet, "/v1/report", nil))
	require.Equal(t, musterv1.MaxReportItems, strings.Count(response.Body.String(), `"owner":`))
}

// A slowReader does something else before it takes an answer.
type slowReader struct {
	*httptest.ResponseRecorder
	meanwhile func()
}

func (r slowReader) Write(data []byte) (int, error) {
	r.meanwhile()
	return r.ResponseRecorder.Write(data)
}

func TestAReportIsUnderWayUntilItsCallerHasReadIt(t *testing.T) {
	s := newStub(t, 10)
	s.gateway.reports = inflight.NewLimit(1)
	request := func() *http.Request { return httptest.NewRequest(http.MethodGet, "/v1/report?owner=a", nil) }
	var codes []int
	ask := func(token string) {
		response := httptest.NewRecorder()
		s.as(token)(response, request())
		codes = append(codes, response.Code)
	}
	s.as("slow")(slowReader{ResponseRecorder: httptest.NewRecorder(), meanwhile: func() {
		ask("slow")
		ask("other")
	}}, request())
	ask("slow")
	require.Equal(t, []int{http.StatusTooManyRequests, http.StatusOK, http.StatusOK}, codes)
}
