package route

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// IsGRPC tells the protocol of a request.
func IsGRPC(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// Refuse ends a response with an error of package cause, in the caller's protocol. A gRPC response may have begun already.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	s := status.Convert(err)
	if s.Code() == codes.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if IsGRPC(r) {
		writeTrailers(w, s)
	} else {
		writeJSON(w, s)
	}
}

func writeJSON(w http.ResponseWriter, s *status.Status) {
	body, _ := protojson.Marshal(s.Proto()) // package cause makes only what can be encoded
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(runtime.HTTPStatusFromCode(s.Code()))
	_ = json.NewEncoder(w).Encode(json.RawMessage(body)) // the caller may have gone
}

// writeTrailers replaces any status that gRPC's own server has left in the header.
func writeTrailers(w http.ResponseWriter, s *status.Status) {
	details, _ := proto.Marshal(s.Proto()) // package cause makes only what can be encoded
	w.Header().Set("Content-Type", "application/grpc")
	_ = http.NewResponseController(w).Flush() // the caller may have gone
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(int(s.Code())))
	w.Header().Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape(s.Message()))
	w.Header().Set(http.TrailerPrefix+"Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
}
