package broker

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

type jsonCause struct {
	Code string
	Args map[string]string
}

// causeOverJSON returns the cause in an error's details, or in the Refusal that is there.
func causeOverJSON(t *testing.T, cfg client.Config, method, path, body string) jsonCause {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+cfg.Address+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+cfg.Token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	var answer struct {
		Details []struct {
			jsonCause
			Cause *jsonCause
		}
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	require.Len(t, answer.Details, 1)
	if inRefusal := answer.Details[0].Cause; inRefusal != nil {
		return *inRefusal
	}
	return answer.Details[0].jsonCause
}

func TestErrorsCarryTheirCausesInBothProtocols(t *testing.T) {
	r := newRig(t, 1)
	admin := r.start(t.TempDir(), 0).admin()
	stranger := client.Config{Address: admin.Address, Token: "unknown"}
	missing := map[string]string{"kind": "queue", "name": "reserch"}

	_, err := r.connect(admin).ListQueues(t.Context(), &musterv1.ListRequest{Name: "reserch"})
	require.Equal(t, missing, client.FindCause(err, "NotFound").GetArgs())
	_, err = r.connect(stranger).ListQueues(t.Context(), new(musterv1.ListRequest))
	require.NotNil(t, client.FindCause(err, "UnknownToken"))
	long := &musterv1.ListRequest{Name: strings.Repeat("q", 4<<20)}
	_, err = r.connect(admin).ListQueues(t.Context(), long)
	require.Equal(t, map[string]string{"limitMiB": "4"}, client.FindCause(err, "RequestTooLarge").GetArgs())

	require.Equal(t, jsonCause{"NotFound", missing}, causeOverJSON(t, admin, http.MethodGet, "/v1/queues?name=reserch", ""))
	require.Equal(t, "UnknownToken", causeOverJSON(t, stranger, http.MethodGet, "/v1/queues", "").Code)
	require.Equal(t, "NoSuchPath", causeOverJSON(t, admin, http.MethodGet, "/v1/nothing", "").Code)
	require.Equal(t, "Malformed", causeOverJSON(t, admin, http.MethodPost, "/v1/apply", "{").Code)
}
